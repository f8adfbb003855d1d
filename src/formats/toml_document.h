#pragma once

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <optional>
#include <string>

#include "util/result.h"
#include "util/text.h"

namespace gpuready::formats {

// TOML as JSON, for formats/json_codec.h. Dates become strings.
Result<nlohmann::ordered_json> parse_toml(std::string_view text);

std::string toml_string(std::string_view text);

// In quotes unless TOML allows it bare.
std::string toml_key(std::string_view key);

// Single edits of a TOML file's text, for formats/toml_update.h. A value is named by its keys, such as
// {"tool", "uv", "index"}, and given as TOML. A table is created when it is first written to.
class TomlEditor {
public:
  explicit TomlEditor(std::string text);

  // Whether it is a table or an array of tables that is not written inline.
  bool is_section(const Strings& path) const;
  bool is_inline_array(const Strings& path) const;

  void set(const Strings& path, const std::string& value);
  // For a section, this removes only the header.
  void remove(const Strings& path);
  // Replaces the elements at these positions, or removes those that have no value.
  void change_elements(const Strings& path, const std::map<std::size_t, std::optional<std::string>>& changes);
  void append_to_array(const Strings& path, const Strings& values);
  // Adds a [[path]] section.
  void append_table(const Strings& path, const Strings& assignments);

  // May be invalid TOML, because some layouts do not allow some edits. The caller must parse it to check.
  std::string text() const { return m_byte_order_mark + m_text; }

private:
  void replace(std::size_t begin, std::size_t end, std::string_view with);
  void append_section(const std::string& section);

  std::string m_text;
  std::string m_newline;
  std::string m_byte_order_mark;
};

}  // namespace gpuready::formats
