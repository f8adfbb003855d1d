#include "install/index_settings.h"

#include "install/credentials.h"
#include "install/uv_tables.h"
#include "os/files.h"
#include "os/user.h"
#include "probe/python/index_config.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

// Compute nodes often have a read-only home, where uv would not start.
bool lacks_cache_folder(const std::vector<formats::Json>& files, const project::Declarations& declared) {
  return !os::variable("UV_CACHE_DIR") && !declared.settings.contains("cache-dir") &&
         !any(files, [](const formats::Json& file) { return file.contains("cache-dir"); }) &&
         !os::can_write_in(uv_cache_folder());
}

bool is_true_for_pip(const std::optional<std::string>& value) {
  return has(Strings{"1", "true", "yes", "on"}, lower(value.value_or("")));
}

// Returns pip's indexes, and adds its logins, find-links and no-index to the project.
std::vector<project::IndexEntry> import_pip_indexes(const probe::PipSettings& pip,
                                                    project::Project& project) {
  std::vector<project::IndexEntry> indexes;
  const std::string extra_urls = pip.get("extra-index-url").value_or("");
  for (const std::string_view url : words(extra_urls)) {
    indexes.push_back({"", formats::take_login(std::string(url), project.logins)});
  }
  const project::Declarations declared = project.all();
  const project::IndexEntry* own = declared.default_index();
  if (const auto url = pip.get("index-url");
      url && (own == nullptr || formats::origin_of(own->url) == formats::origin_of(*url))) {
    const std::string plain = formats::take_login(*url, project.logins);
    if (own == nullptr) {
      indexes.push_back({"", plain, project::IndexEntry::Role::default_index});
    }
  }
  if (is_true_for_pip(pip.get("no-index"))) {
    project.copied.settings["no-index"] = true;
  }
  const std::string links = pip.get("find-links").value_or("");
  for (const std::string_view link : words(links)) {
    // pip ignores a folder that does not exist, but uv would fail.
    if (contains(link, "://") || !os::names_in(std::string(link)).empty()) {
      add_once(project.copied.find_links, formats::take_login(std::string(link), project.logins));
    }
  }
  return indexes;
}

void add_connection_settings(const probe::PipSettings& pip, IndexSettings& settings) {
  settings.certificates = pip.get("cert");
  if (settings.certificates && !os::variable("SSL_CERT_FILE")) {
    settings.variables["SSL_CERT_FILE"] = settings.certificates;
  }
  if (const auto proxy = pip.get("proxy");
      proxy && !any(Strings{"HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"}, os::variable)) {
    settings.variables["https_proxy"] = settings.variables["http_proxy"] = proxy;
  }
  if (const auto hosts = pip.get("trusted-host"); hosts && !os::variable("UV_INSECURE_HOST")) {
    settings.variables["UV_INSECURE_HOST"] = hosts;
  }
}

// uv always searches the default index last. To put indexes after it, list it once more as an extra index.
void order_after_default(const std::string& default_url, project::Declarations& declarations) {
  std::vector<project::IndexEntry>& indexes = declarations.indexes;
  const auto later =
      std::stable_partition(indexes.begin(), indexes.end(), [](const project::IndexEntry& index) {
        return index.role != project::IndexEntry::Role::after_default;
      });
  if (later != indexes.end()) {
    std::for_each(later, indexes.end(),
                  [](project::IndexEntry& index) { index.role = project::IndexEntry::Role::extra; });
    indexes.insert(later, {"default-first", default_url});
  }
}

void add_poetry_logins(project::Project& project) {
  for (const project::IndexEntry& index : project.copied.indexes) {
    const std::string stem = "POETRY_HTTP_BASIC_" + probe::variable_spelling(index.name);
    if (const auto password = os::variable(stem + "_PASSWORD")) {
      project.logins.push_back({index.url, os::variable(stem + "_USERNAME").value_or(""), *password});
      add_once(project.secret_variables, stem + "_PASSWORD");
    }
  }
}

Strings variables_with_passwords(const project::Project& project, const os::VariableChanges& for_logins) {
  Strings names = project.secret_variables;
  append(names, mapped(for_logins, [](const auto& entry) { return entry.first; }));
  for (const auto& [name, value] : os::all_variables()) {
    if (matches_any({"UV_*PASSWORD", "UV_*USERNAME", "UV_*TOKEN"}, name) ||
        (matches_any({"UV_*", "PIP_*"}, name) && without_credentials(value) != value)) {
      names.push_back(name);
    }
  }
  return names;
}

}  // namespace

os::HttpRequest IndexSettings::request_for(const std::string& url) const {
  const formats::Login* login =
      first(logins, [&](const formats::Login& known) { return url.starts_with(known.url); });
  if (login == nullptr || formats::origin_of(login->url) != formats::origin_of(url)) {
    login = first(logins, [&](const formats::Login& known) {
      return formats::origin_of(known.url) == formats::origin_of(url);
    });
  }
  // untranslated: an HTTP header
  return {login == nullptr ? url : formats::with_login(url, *login),
          {"Accept: application/vnd.pypi.simple.v1+json, text/html;q=0.9, */*;q=0.1"},
          variables,
          certificates};
}

void add_machine_files(project::ProjectRequest& request, const std::optional<std::string>& prefix) {
  const probe::PipSettings pip(prefix);
  const auto add = [&](project::FileUse use, const std::optional<std::string>& paths,
                       const std::string& named_by) {
    // A variable may hold several paths, or one with a space in it.
    const std::string text = paths.value_or("");
    for (const std::string_view path : os::exists(text) ? std::vector<std::string_view>{text} : words(text)) {
      request.configured_files.push_back(
          {use, contains(path, "://") ? std::string(path) : os::absolute_path(std::string(path)), named_by});
    }
  };
  add(project::FileUse::constraints, os::variable("UV_CONSTRAINT"), "UV_CONSTRAINT");
  add(project::FileUse::constraints, pip.get("constraint"),
      os::variable("PIP_CONSTRAINT") ? "PIP_CONSTRAINT" : "pip.conf");
  add(project::FileUse::overrides, os::variable("UV_OVERRIDE"), "UV_OVERRIDE");
  add(project::FileUse::excludes, os::variable("UV_EXCLUDE"), "UV_EXCLUDE");
  add(project::FileUse::build_constraints, os::variable("UV_BUILD_CONSTRAINT"), "UV_BUILD_CONSTRAINT");
  add(project::FileUse::build_constraints, os::variable("PIP_BUILD_CONSTRAINT"), "PIP_BUILD_CONSTRAINT");
  request.requires_hashes =
      probe::is_set_for_uv("UV_REQUIRE_HASHES") || is_true_for_pip(pip.get("require-hashes"));
  if (const auto named = os::variable("UV_CONFIG_FILE")) {
    request.uv_settings_file = os::absolute_path(*named);
  } else if (!probe::is_set_for_uv("UV_NO_CONFIG") && os::exists(request.folder + "/uv.toml")) {
    request.uv_settings_file = request.folder + "/uv.toml";
  }
}

IndexSettings complete_indexes(project::Project& project, const std::vector<project::IndexEntry>& stored,
                               Strings& pip_indexes, const catalog::Catalog& catalog,
                               const std::optional<std::string>& prefix) {
  const probe::PipSettings pip(prefix);
  const std::vector<formats::Json> files = probe::uv_settings(project.folder);
  IndexSettings settings{.ignores_project_settings =
                             os::variable("UV_CONFIG_FILE") || probe::is_set_for_uv("UV_NO_CONFIG")};
  auto in_variables = probe::default_index_in_variables();
  // As in pip, a default index in a requirements file takes precedence over the machine's.
  if (project.copied.default_index() != nullptr || project.typed.default_index() != nullptr) {
    settings.variables["UV_DEFAULT_INDEX"] = settings.variables["UV_INDEX_URL"] = in_variables = std::nullopt;
  }
  const auto in_files = probe::default_index_in_files(files);
  std::vector<project::IndexEntry> from_pip;
  // pip's settings apply only if uv has no default index of its own.
  if (!probe::default_index_in_variables() && !in_files) {
    from_pip = import_pip_indexes(pip, project);
  }
  // In a shell without pip's settings, keep the indexes that an earlier run took from them.
  if (!pip.get("index-url") && !pip.get("extra-index-url")) {
    from_pip =
        filtered(stored, [&](const project::IndexEntry& index) { return has(pip_indexes, index.name); });
  }
  project.copied.add({.indexes = from_pip});
  const project::Declarations declared = project.all();
  const project::IndexEntry* own = declared.default_index();
  settings.default_url = formats::take_login(
      in_variables.value_or(own != nullptr ? own->url : in_files.value_or(catalog.torch.default_index)),
      settings.logins);
  order_after_default(settings.default_url, project.copied);
  add_poetry_logins(project);
  std::vector<project::IndexEntry> known = project.all().indexes;
  append(known, stored);
  for (const formats::Json& file : files) {
    append(known, named_indexes_in(file));
  }
  pip_indexes.clear();
  for (project::Declarations* declarations : {&project.typed, &project.copied}) {
    for (project::IndexEntry& index : declarations->indexes) {
      if (index.name.empty()) {
        index.name = index_name_for(index.url, known);
      }
      known.push_back(index);
      if (any(from_pip, [&](const project::IndexEntry& other) { return other.url == index.url; })) {
        add_once(pip_indexes, index.name);
      }
    }
  }
  append(project.copied.indexes, indexes_for_logins(project.logins, project.all().indexes, known));
  append(known, project.copied.indexes);
  const os::VariableChanges for_logins = login_variables(project.logins, known);
  settings.variables.insert(for_logins.begin(), for_logins.end());
  settings.secret_variables = variables_with_passwords(project, for_logins);
  settings.logins.insert(settings.logins.begin(), project.logins.begin(), project.logins.end());
  if (lacks_cache_folder(files, declared)) {
    settings.variables["UV_NO_CACHE"] = "1";
  }
  add_connection_settings(pip, settings);
  return settings;
}

bool can_download_python() {
  return !has(Strings{"never", "manual", "false", "0"},
              lower(os::variable("UV_PYTHON_DOWNLOADS").value_or("")));
}

std::string uv_cache_folder() {
  return os::variable("UV_CACHE_DIR").value_or(os::xdg_folder("XDG_CACHE_HOME", ".cache") + "/uv");
}

}  // namespace gpuready::install
