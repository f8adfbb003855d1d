#include "probe/python/package_origins.h"

#include "formats/json.h"
#include "formats/json_values.h"
#include "formats/packaging/url_login.h"
#include "os/files.h"
#include "os/variables.h"
#include "probe/python/index_config.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

// The argument with which pip would install what a direct_url.json (PEP 610) describes. Empty if there is
// none.
std::string direct_location(const formats::Json& record) {
  const std::string url = formats::text_in(record, "/url");
  const std::string subdirectory = formats::text_in(record, "/subdirectory");
  const std::string fragment = subdirectory.empty() ? "" : "#subdirectory=" + subdirectory;
  if (const std::string vcs = formats::text_in(record, "/vcs_info/vcs"); !vcs.empty()) {
    return fmt::format("{}+{}@{}{}", vcs, without_credentials(url),
                       formats::text_in(record, "/vcs_info/commit_id"), fragment);
  }
  if (url.starts_with("file:///")) {
    const std::string path = formats::percent_decoded(split_once(url, "://").second);
    if (!os::exists(path)) {
      return "";
    }
    return subdirectory.empty() ? path : url + fragment;
  }
  return contains(url, "?") ? "" : without_credentials(url) + fragment;
}

void add_index_urls(Strings& urls, std::string_view text) {
  for (const std::string_view word : words(text)) {
    add_once(urls, without_credentials(without_index_name(word)));
  }
}

void add_uv_index_urls(Strings& urls, const formats::Json& table) {
  for (const std::string key : {"/index-url", "/extra-index-url", "/find-links"}) {
    add_index_urls(urls, join(formats::texts_in(table, key), " "));
  }
  for (const formats::Json& index : formats::value_in(table, "/index")) {
    add_index_urls(urls, formats::text_in(index, "/url"));
  }
}

snapshot::ConfiguredIndexes read_pip_indexes(const snapshot::Python& python) {
  const PipSettings pip(python.prefix);
  snapshot::ConfiguredIndexes indexes;
  if (const auto url = pip.get("index-url")) {
    indexes.default_url = without_credentials(*url);
  }
  add_index_urls(indexes.other_urls,
                 pip.get("extra-index-url").value_or("") + " " + pip.get("find-links").value_or(""));
  return indexes;
}

snapshot::ConfiguredIndexes read_uv_indexes() {
  const std::vector<formats::Json> files = uv_settings(std::nullopt);
  snapshot::ConfiguredIndexes indexes;
  const auto in_variables = default_index_in_variables();
  if (const auto url = in_variables ? in_variables : default_index_in_files(files)) {
    indexes.default_url = without_credentials(*url);
  }
  for (const std::string name : {"UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"}) {
    add_index_urls(indexes.other_urls, os::variable(name).value_or(""));
  }
  for (const formats::Json& file : files) {
    add_uv_index_urls(indexes.other_urls, file);
  }
  return indexes;
}

Strings project_index_urls(const std::string& folder) {
  Strings urls;
  const formats::Json pyproject = read_toml_or_empty(join_path(folder, "pyproject.toml"));
  add_uv_index_urls(urls, formats::value_in(pyproject, "/tool/uv"));
  add_uv_index_urls(urls, read_toml_or_empty(join_path(folder, "uv.toml")));
  for (const std::string table : {"/tool/poetry/source", "/tool/pdm/source"}) {
    for (const formats::Json& source : formats::value_in(pyproject, table)) {
      add_index_urls(urls, formats::text_in(source, "/url"));
    }
  }
  for (const std::string& path : os::glob_paths(join_path(folder, "*requirements*.txt"))) {
    const std::string text = os::read_text(path).value_or("");
    for (const std::string_view line : lines(text)) {
      if (matches_any({"-i*", "-f*", "--*index-url*", "--find-links*"}, trim(line))) {
        add_index_urls(urls, split_once(line, " #").first);
      }
    }
  }
  std::erase_if(urls, [](const std::string& word) { return word.starts_with('-'); });
  return urls;
}

// Searches for the three lines that uv writes for each package. Parsing a whole lock would take longer than
// the rest of `check`.
void read_locked_indexes(snapshot::Environment& environment, const std::string& lock) {
  for (snapshot::Package& package : environment.packages) {
    const std::string entry = fmt::format("\nname = \"{}\"\nversion = \"{}\"\nsource = {{ registry = \"",
                                          package.name, package.version);
    if (const std::size_t at = lock.find(entry); at != std::string::npos) {
      package.index =
          without_credentials(split_once(std::string_view(lock).substr(at + entry.size()), "\"").first);
    }
  }
}

}  // namespace

void read_origin(snapshot::Package& package, const std::string& metadata_folder) {
  const bool is_egg = metadata_folder.ends_with(".egg-info");
  package.requested = is_egg || package.is_managed() || os::exists(join_path(metadata_folder, "REQUESTED"));
  if (package.is_managed()) {
    return;  // Its direct_url.json names the folder in which the distributor built it.
  }
  if (const auto text = os::read_text(join_path(metadata_folder, "direct_url.json"))) {
    const formats::Json record = formats::parse_json(*text).value_or(formats::Json::object());
    package.location = direct_location(record);
    package.editable = formats::value_in(record, "/dir_info/editable") == true;
  } else if (is_egg && !package.folder.ends_with("-packages")) {
    // `setup.py develop` leaves its record in the checkout.
    const std::string checkout =
        file_name(package.folder) == "src" ? parent_of(package.folder) : package.folder;
    package.location = os::exists(join_path(checkout, "setup.py")) ? checkout : "";
    package.editable = true;
  }
}

void read_indexes(snapshot::Environment& environment) {
  const std::string project = parent_of(environment.python.prefix);
  environment.pip_indexes = read_pip_indexes(environment.python);
  environment.uv_indexes = read_uv_indexes();
  environment.project_indexes = project_index_urls(project);
  for (const std::string_view name : {"uv.lock", ".gpuready/uv.lock"}) {
    read_locked_indexes(environment,
                        replace_all(os::read_text(join_path(project, name)).value_or(""), "\r", ""));
  }
}

}  // namespace gpuready::probe
