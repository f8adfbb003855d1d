#include "setup/index_settings.h"

#include "formats/json_codec.h"
#include "formats/package_metadata.h"
#include "formats/toml_document.h"
#include "formats/wheel_name.h"
#include "install/credentials.h"
#include "system/host.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

class PipSettings {
public:
  PipSettings() {
    const auto named = variable("PIP_CONFIG_FILE");
    // In pip's order of precedence, the strongest first.
    const Strings paths{named.value_or(""), user_folder("XDG_CONFIG_HOME", ".config") + "/pip/pip.conf",
                        home_folder() + "/.pip/pip.conf", "/etc/pip.conf", "/etc/xdg/pip/pip.conf"};
    for (const std::string& path : named == "/dev/null" ? Strings() : paths) {
      for (const auto& [key, value] : parse_settings(read_text(path).value_or(""))) {
        m_values.emplace(replace_all(key, "_", "-"), value);
      }
    }
  }

  std::optional<std::string> get(const std::string& name) const {
    const auto* stored = first(m_values, [&](const auto& entry) { return entry.first == "install." + name; });
    stored = stored != nullptr
                 ? stored
                 : first(m_values, [&](const auto& entry) { return entry.first == "global." + name; });
    const auto set = variable("PIP_" + variable_spelling(name));
    return set || stored == nullptr ? set : stored->second;
  }

private:
  std::map<std::string, std::string> m_values;
};

bool is_set_for_uv(const std::string& name) {
  return has(Strings{"1", "true", "t", "yes", "y", "on"}, lower(variable(name).value_or("")));
}

// The uv.toml files that uv reads, the strongest first.
std::vector<Json> uv_settings(const std::string& folder) {
  Strings paths{folder + "/uv.toml", user_folder("XDG_CONFIG_HOME", ".config") + "/uv/uv.toml"};
  Strings system = variable("XDG_CONFIG_DIRS") ? path_variable("XDG_CONFIG_DIRS") : Strings{"/etc/xdg"};
  system.emplace_back("/etc");
  if (const auto* place =
          first(system, [](const std::string& each) { return exists(each + "/uv/uv.toml"); })) {
    paths.push_back(*place + "/uv/uv.toml");
  }
  const auto named = variable("UV_CONFIG_FILE");
  return mapped(named                           ? Strings{*named}
                : is_set_for_uv("UV_NO_CONFIG") ? Strings()
                                                : paths,
                [](const std::string& path) {
                  return parse_toml(read_text(path).value_or("")).value_or(Json::object());
                });
}

std::optional<Mask> what_masks_project(const std::string& folder) {
  if (const auto named = variable("UV_CONFIG_FILE")) {
    return Mask{"UV_CONFIG_FILE", *named};
  }
  if (is_set_for_uv("UV_NO_CONFIG")) {
    return Mask{"UV_NO_CONFIG"};
  }
  const std::string path = folder + "/uv.toml";
  return exists(path) ? std::optional(Mask{std::nullopt, path}) : std::nullopt;
}

// Compute nodes often have a read-only home, where uv would not start.
bool lacks_cache_folder(const std::vector<Json>& files, const Project& project) {
  return !variable("UV_CACHE_DIR") && !contains(project.text, "cache-dir") &&
         !any(files, [](const Json& file) { return file.contains("cache-dir"); }) &&
         !can_write_in(user_folder("XDG_CACHE_HOME", ".cache") + "/uv");
}

std::optional<std::string> uv_default_index(std::vector<Json> files) {
  for (const std::string name : {"UV_DEFAULT_INDEX", "UV_INDEX_URL"}) {
    if (const auto url = variable(name)) {
      return contains(cut(*url, "://").first, "=") ? std::string(cut(*url, "=").second) : *url;
    }
  }
  for (Json& settings : files) {
    for (Json& index : settings["index"]) {
      if (index.is_object() && index["default"] == true && index["url"].is_string()) {
        return index["url"].get<std::string>();
      }
    }
    if (settings["index-url"].is_string()) {
      return settings["index-url"].get<std::string>();
    }
  }
  return std::nullopt;
}

}  // namespace

IndexEntry IndexSettings::entry_for(const std::string& url, IndexEntry::Role role) {
  std::vector<Login> logins;
  const std::string plain = take_login(url, logins);
  known.push_back({index_name_for(plain, known), plain, role});
  for (const auto& [name, value] : login_variables(logins, known)) {
    variables[name] = value;
  }
  return known.back();
}

void IndexSettings::keep_login_out_of(std::string& url) {
  std::vector<Login> logins;
  url = take_login(url, logins);
  const std::vector<IndexEntry> added = indexes_for_logins(logins, known);
  append(known, added);
  append(entries, added);
  for (const auto& [name, value] : login_variables(logins, known)) {
    variables[name] = value;
  }
}

IndexSettings read_index_settings(const Project& project, const std::string& folder, const Catalog& catalog) {
  const PipSettings pip;
  const std::vector<Json> files = uv_settings(folder);
  const auto from_uv = uv_default_index(files);
  const auto from_pip = pip.get("index-url");
  IndexSettings settings{.default_url = from_uv.value_or(from_pip.value_or(catalog.torch.default_index)),
                         .certificates = pip.get("cert"),
                         .mask = what_masks_project(folder)};
  settings.known = mapped(project.indexes, [](const auto& entry) {
    return IndexEntry{entry.first, entry.second};
  });
  if (lacks_cache_folder(files, project)) {
    settings.variables["UV_NO_CACHE"] = "1";
  }
  const std::string extra_urls = from_uv ? "" : pip.get("extra-index-url").value_or("");
  for (const std::string_view url : words(extra_urls)) {
    settings.entries.push_back(settings.entry_for(std::string(url), IndexEntry::Role::extra));
  }
  if (from_pip && !from_uv &&
      (!project.sets_default_index || any(settings.known, [&](const IndexEntry& index) {
        return index.url == without_credentials(*from_pip);
      }))) {
    settings.entries.push_back(settings.entry_for(*from_pip, IndexEntry::Role::default_index));
  }
  if (settings.certificates && !variable("SSL_CERT_FILE")) {
    settings.variables["SSL_CERT_FILE"] = settings.certificates;
  }
  if (const auto proxy = pip.get("proxy");
      proxy && !any(Strings{"HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"}, variable)) {
    settings.variables["https_proxy"] = settings.variables["http_proxy"] = proxy;
  }
  if (const auto hosts = pip.get("trusted-host"); hosts && !variable("UV_INSECURE_HOST")) {
    settings.variables["UV_INSECURE_HOST"] = hosts;
  }
  return settings;
}

}  // namespace gpuready
