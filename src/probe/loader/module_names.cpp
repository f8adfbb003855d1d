#include "probe/loader/module_names.h"

#include "formats/packaging/version.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {

bool has_module_name(std::string_view path) {
  const auto [name, suffix] = split_once(file_name(path), ".");
  const bool tagged = suffix.starts_with("cpython-") || suffix.starts_with("abi3");
  return all(name, [](char c) { return is_alphanumeric(c) || c == '_'; }) &&
         (suffix == "so" || (tagged && split_once(suffix, ".").second == "so"));
}

bool is_for_python(std::string_view path, const snapshot::Python& python) {
  const std::string_view tag = split_once(file_name(path), ".cpython-").second;
  const std::string_view digits = tag.substr(0, tag.find_first_not_of("0123456789"));
  return tag.empty() || python.version.empty() ||
         digits == replace_all(formats::major_minor(python.version), ".", "");
}

}  // namespace gpuready::probe
