#include "probe/python/index_config.h"

#include "formats/json.h"
#include "formats/json_values.h"
#include "formats/packaging/package_metadata.h"
#include "formats/toml_document.h"
#include "os/files.h"
#include "os/user.h"
#include "os/variables.h"
#include "util/ranges.h"

namespace gpuready::probe {

PipSettings::PipSettings(const std::optional<std::string>& prefix) {
  const auto named = os::variable("PIP_CONFIG_FILE");
  if (named == "/dev/null") {
    return;
  }
  // Highest priority first.
  const Strings paths{named.value_or(""),
                      prefix ? *prefix + "/pip.conf" : "",
                      os::xdg_folder("XDG_CONFIG_HOME", ".config") + "/pip/pip.conf",
                      os::home_folder() + "/.pip/pip.conf",
                      "/etc/pip.conf",
                      "/etc/xdg/pip/pip.conf"};
  for (const std::string& path : paths) {
    for (const auto& [key, value] : formats::parse_settings(os::read_text(path).value_or(""))) {
      m_values.emplace(replace_all(key, "_", "-"), value);
    }
  }
}

std::optional<std::string> PipSettings::get(const std::string& name) const {
  if (auto set = os::variable("PIP_" + variable_spelling(name))) {
    return set;
  }
  for (const std::string section : {"install.", "global."}) {
    if (const auto stored = m_values.find(section + name); stored != m_values.end()) {
      return stored->second;
    }
  }
  return std::nullopt;
}

std::string variable_spelling(std::string name) {
  for (char& c : name) {
    if (!is_alphanumeric(c)) {
      c = '_';
    } else if (c >= 'a') {
      c = static_cast<char>(c - 'a' + 'A');
    }
  }
  return name;
}

bool is_set_for_uv(const std::string& name) {
  return has(Strings{"1", "true", "t", "yes", "y", "on"}, lower(os::variable(name).value_or("")));
}

formats::Json read_toml_or_empty(const std::string& path) {
  return os::read_text(path).and_then(formats::parse_toml).value_or(formats::Json::object());
}

std::vector<formats::Json> uv_settings(const std::optional<std::string>& folder) {
  if (const auto named = os::variable("UV_CONFIG_FILE")) {
    return std::vector(1, read_toml_or_empty(*named));
  }
  if (is_set_for_uv("UV_NO_CONFIG")) {
    return {};
  }
  Strings paths = folder ? Strings{*folder + "/uv.toml"} : Strings();
  paths.push_back(os::xdg_folder("XDG_CONFIG_HOME", ".config") + "/uv/uv.toml");
  Strings system =
      os::variable("XDG_CONFIG_DIRS") ? os::path_variable("XDG_CONFIG_DIRS") : Strings{"/etc/xdg"};
  system.emplace_back("/etc");
  if (const auto* found =
          first(system, [](const std::string& each) { return os::exists(each + "/uv/uv.toml"); })) {
    paths.push_back(*found + "/uv/uv.toml");
  }
  return mapped(paths, read_toml_or_empty);
}

std::string_view without_index_name(std::string_view index) {
  return contains(split_once(index, "://").first, "=") ? split_once(index, "=").second : index;
}

std::optional<std::string> default_index_in_variables() {
  for (const std::string name : {"UV_DEFAULT_INDEX", "UV_INDEX_URL"}) {
    if (const auto url = os::variable(name)) {
      return std::string(without_index_name(*url));
    }
  }
  return std::nullopt;
}

std::optional<std::string> default_index_in_files(const std::vector<formats::Json>& files) {
  for (const formats::Json& settings : files) {
    for (const formats::Json& index : formats::value_in(settings, "/index")) {
      if (formats::value_in(index, "/default") == true) {
        return formats::text_in(index, "/url");
      }
    }
    if (settings.contains("index-url")) {
      return formats::text_in(settings, "/index-url");
    }
  }
  return std::nullopt;
}

}  // namespace gpuready::probe
