#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/json_codec.h"
#include "util/text.h"

// The settings that pip and uv have on this machine.
namespace gpuready::probe {

class PipSettings {
public:
  // pip also reads the pip.conf in the `prefix` of its own environment.
  explicit PipSettings(const std::optional<std::string>& prefix = std::nullopt);

  // As `pip install` would see an option such as "index-url".
  std::optional<std::string> get(const std::string& name) const;

private:
  std::map<std::string, std::string> m_values;
};

// The name as part of a variable's name: in capitals, with _ for everything but letters and digits.
std::string variable_spelling(std::string name);

formats::Json read_toml_or_empty(const std::string& path);
// The URL in uv's NAME=URL, or in --index-url=URL.
std::string_view without_index_name(std::string_view index);

// Whether the variable has a value that uv takes as true.
bool is_set_for_uv(const std::string& name);
// The uv.toml files that uv reads, highest priority first. `folder` is the project's.
std::vector<formats::Json> uv_settings(const std::optional<std::string>& folder);
std::optional<std::string> default_index_in_variables();
std::optional<std::string> default_index_in_files(const std::vector<formats::Json>& files);

}  // namespace gpuready::probe
