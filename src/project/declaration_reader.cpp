// Reads single lines and settings: requirements, paths, URLs and indexes.
//
// pip accepts lines that a uv project does not: a bare path or URL, ${VARIABLES}, and passwords in URLs. This
// file turns them into named requirements with absolute paths, and keeps the passwords out of every file.
#include "project/declaration_reader.h"

#include "formats/packaging/wheel_name.h"
#include "formats/toml_update.h"
#include "os/files.h"
#include "os/user.h"
#include "os/variables.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::project {
namespace {

// The name of a repository or an archive is usually that of its package.
std::string guess_package_name(std::string_view url) {
  const std::string_view path =
      split_once(split_once(split_once(split_once(url, "://").second, "/").second, "#").first, "@").first;
  const std::string_view name =
      file_name(split_once(path.substr(0, path.find_last_not_of('/') + 1), "/archive/").first);
  const std::string_view stem =
      split_once(split_once(split_once(name, ".git").first, ".tar").first, ".zip").first;
  const std::size_t dash = stem.rfind('-');
  return std::string(formats::Version::parse(stem.substr(dash + 1)) ? stem.substr(0, dash) : stem);
}

// These settings describe one folder's project, so they are not copied to a project in another folder.
bool is_folder_setting(const std::string& key) {
  return has(Strings{"sources", "workspace", "environments", "required-environments", "conflicts",
                     "default-groups", "package", "managed", "build-backend", "dependency-groups",
                     "cache-keys", "python-preference", "dev-dependencies"},
             key);
}

bool is_remote_url(std::string_view location) {
  return contains(location, "://") && !location.starts_with("file:");
}

// For a package that conda installed, `pip freeze` prints the folder in which conda built it.
bool is_conda_build_folder(const std::string& path) {
  return matches_any({"*/work", "*/work/*"}, path) &&
         matches_any({"*conda*", "*/croot/*", "*feedstock*", "/tmp/build/*", "*/ci*/*", "*/tmp/abs_*"}, path);
}

std::string absolute_location(const std::string& location, const std::string& base) {
  return contains(location, "://") ? location : normal_path(join_path(base, location));
}

IndexEntry parse_index_table(formats::Json table) {
  IndexEntry index{formats::text_in(table, "/name"), formats::text_in(table, "/url")};
  // uv has no such key: the translations from Poetry and PDM add it.
  if (table.erase("after-default") > 0) {
    index.role = IndexEntry::Role::after_default;
  } else if (formats::value_in(table, "/explicit") == true) {
    index.role = IndexEntry::Role::only_named_packages;
  } else if (formats::value_in(table, "/default") == true) {
    index.role = IndexEntry::Role::default_index;
  }
  table.erase("name");
  table.erase("url");
  index.options = std::move(table);
  return index;
}

}  // namespace

std::string DeclarationReader::display_path(const std::string& path) const {
  return without_credentials(relative_to(path, project.folder));
}

Result<std::string> DeclarationReader::expand_url(std::string_view written) {
  std::string url;
  Strings secrets;
  while (contains(split_once(written, "${").second, "}")) {
    const auto [name, rest] = split_once(split_once(written, "${").second, "}");
    const auto value = name == "PROJECT_ROOT" ? project.folder : os::variable(std::string(name));
    if (!value) {
      return fail("the variable {name} is not set", name);
    }
    if (formats::names_a_secret(name)) {
      secrets.push_back(*value);
    }
    if (name != "PROJECT_ROOT") {
      add_once(project.secret_variables, name);
    }
    url.append(split_once(written, "${").first).append(*value);
    written = rest;
  }
  url = formats::take_login(url.append(written), project.logins);
  if (formats::has_secret_query(url) ||
      any(secrets, [&](const std::string& secret) { return contains(url, secret); })) {
    return fail(
        "this URL of {server} has a secret in its path or query, and uv.lock would keep it. Give it as "
        "https://USER:SECRET@HOST/..., or download the file and name its path",
        formats::origin_of(url));
  }
  return url;
}

// Turns a bare path or URL into `name @ location`. For a folder, add_local() corrects the name later.
Result<std::string> DeclarationReader::with_package_name(const std::string& text) {
  const std::string_view head = split_once(split_once(text, "@").first, ";").first;
  const bool is_url = contains(head, "://") || text.starts_with("${");
  if (!is_url && !text.starts_with('.') && !contains(head, "/") && !head.starts_with("file:") &&
      !matches_any({"*.whl", "*.tar.gz", "*.zip"}, trim(head))) {
    return text;
  }
  const auto [located, marker] = split_once(text, is_url ? "; " : ";");
  const std::size_t bracket = trim(located).ends_with(']') ? located.rfind('[') : std::string_view::npos;
  const std::string_view extras = bracket == std::string_view::npos ? "" : trim(located.substr(bracket));
  const auto [place, fragment] = split_once(trim(located.substr(0, bracket)), "#");
  Strings kept;
  std::string name;
  for (const std::string_view part : split(fragment, '&')) {
    if (part.starts_with("egg=")) {
      name = part.substr(4, part.find_first_of("[=", 4) - 4);
    } else if (!part.empty()) {
      kept.emplace_back(part);
    }
  }
  const std::string location =
      TRY(expand_url(fmt::format("{}{}{}", place, kept.empty() ? "" : "#", join(kept, "&"))));
  const bool is_remote = is_remote_url(location);
  if (const auto wheel = formats::WheelName::parse(location); wheel && name.empty()) {
    name = wheel->name;
  }
  if (name.empty() && is_remote && tools.name_of_package_at) {
    name = tools.name_of_package_at(location, project).value_or("");
  }
  if (name.empty()) {
    name = guess_package_name(is_remote ? location : "file:///" + location);
  }
  return with_marker(
      fmt::format("{}{} @ {}", formats::Requirement::parse(name) ? name : "unnamed", extras, location),
      trim(marker));
}

Result<Dependency> DeclarationReader::parse_line(const Line& line) {
  const auto parse = [&]() -> Result<Dependency> {
    const std::string text = TRY(with_package_name(line.text));
    Dependency dependency = TRY(parse_dependency(text, line.origin));
    dependency.hashes = line.hashes;
    const std::string url =
        TRY(expand_url(replace_all(dependency.url, "{root:uri}", "file://" + project.folder)));
    if (url != dependency.url) {
      dependency.url = url;
      dependency.text = requirement_text(dependency);
    }
    return dependency;
  };
  return parse().map_error([](const Error& error) { return Error{without_credentials(error.message)}; });
}

Result<void> DeclarationReader::add_dependency(const Line& line, Declarations& into) {
  auto dependency = TRY(parse_line(line));
  std::string_view place = dependency.url;
  if (line.is_editable && place.empty()) {
    return add_dependency({"./" + line.text, line.origin, true, line.hashes}, into);
  }
  if (place.empty() || is_remote_url(place)) {
    if (line.is_editable) {
      leave_out(
          tr("-e for {package} ({origin}): only a folder can be editable, so this is installed as a copy; "
             "to edit it, clone it and name its folder",
             dependency.name, line.origin));
    }
    into.dependencies.push_back(std::move(dependency));
    return {};
  }
  std::string path(place);
  if (place.starts_with("file:")) {
    path = formats::percent_decoded(place.substr(place.starts_with("file://") ? 7 : 5));
  }
  SourceEntry source{.path = normal_path(join_path(project.folder, os::expand_home(path)))};
  if (line.is_editable) {
    source.editable = true;
  }
  dependency.url.clear();
  dependency.text = requirement_text(dependency);
  if (!os::exists(*source.path) && !is_under(*source.path, project.folder) &&
      is_conda_build_folder(*source.path)) {
    dependency.is_translated = true;
    into.dependencies.push_back(std::move(dependency));
    add_once(project.left_out, tr("the paths on conda's build machines: those packages come from the index"));
    return {};
  }
  return add_local(dependency, std::move(source), into);
}

// True for one of PyTorch's indexes. The planner chooses among those, so only the CUDA version is kept.
bool DeclarationReader::take_torch_index(const std::string& url, const std::string& origin) {
  if (!contains(url, "pytorch.org/") && !url.starts_with(without_credentials(request.torch_index) + "/")) {
    return false;
  }
  const std::string tag = torch_index_tag(url);
  if (cuda_of_tag(tag)) {
    project.preferred_cuda = cuda_of_tag(tag);
  }
  if (contains(url, "/nightly") || contains(url, "/test/")) {
    leave_out(tr("the index {url} ({origin}): only released builds of torch are planned", url, origin));
  } else if (!tag.empty() && !cuda_of_tag(tag)) {
    leave_out(tr("the index {url} ({origin}): its torch cannot use an NVIDIA GPU", url, origin));
  }
  return true;
}

Result<void> DeclarationReader::add_index(std::string_view url, IndexEntry::Role role,
                                          const std::string& origin, Declarations& into) {
  const std::string clean = TRY(expand_url(url));
  if (take_torch_index(clean, origin)) {
    return {};
  }
  // As in pip, a later default index replaces an earlier one.
  std::erase_if(into.indexes, [&](const IndexEntry& old) {
    return role == IndexEntry::Role::default_index && (old.role == role || old.url == clean);
  });
  if (!any(into.indexes, [&](const IndexEntry& old) { return old.url == clean; })) {
    into.indexes.push_back({"", absolute_location(clean, project.folder), role});
  }
  return {};
}

Result<void> DeclarationReader::add_find_links(std::string_view location, const std::string& base,
                                               const std::string& origin, Declarations& into) {
  const std::string clean = TRY(expand_url(location));
  if (!contains(clean, "://")) {
    const std::string beside = normal_path(join_path(base, os::expand_home(clean)));
    add_once(into.find_links, os::exists(beside) ? beside : normal_path(join_path(project.folder, clean)));
  } else if (!take_torch_index(clean, origin)) {
    add_once(into.find_links, clean);
  }
  return {};
}

Result<void> DeclarationReader::add_uv_settings(const formats::Json& table, const std::string& base,
                                                const std::string& origin, Declarations& into) {
  const auto add_entry = [&](IndexEntry index) {
    return expand_url(index.url).map([&](const std::string& url) {
      index.url = absolute_location(url, base);
      into.indexes.push_back(std::move(index));
    });
  };
  const auto add_line = [&](std::vector<Dependency>& list, const std::string& text) {
    return parse_line({text, origin}).map([&](Dependency line) { list.push_back(std::move(line)); });
  };
  using Text = const std::string&;
  const std::map<std::string, std::function<Result<void>(Text)>> list_readers{
      {"constraint-dependencies", [&](Text line) { return add_line(into.constraints, line); }},
      {"override-dependencies", [&](Text line) { return add_line(into.overrides, line); }},
      {"exclude-dependencies", [&](Text name) { return add_line(into.overrides, exclusion_override(name)); }},
      {"find-links", [&](Text location) { return add_find_links(location, base, origin, into); }},
      {"index-url",
       [&](Text url) { return add_entry({.url = url, .role = IndexEntry::Role::default_index}); }},
      {"extra-index-url", [&](Text url) { return add_entry({.url = url}); }}};
  for (const auto& item : table.items()) {
    const std::string& key = item.key();
    if (list_readers.contains(key)) {
      TRY(try_each(formats::texts_in(item.value(), ""), list_readers.at(key)));
    } else if (key == "cache-dir") {
      into.settings[key] = normal_path(join_path(base, formats::text_in(item.value(), "")));
    } else if (key == "pip") {
      leave_out(tr("the table for `uv pip` in {origin}: setup installs with `uv sync`", origin));
    } else if (key != "index" && !is_folder_setting(key)) {
      into.settings[key] = item.value();
    }
  }
  return try_each(formats::value_in(table, "/index"), [&](const formats::Json& entry) {
    return entry.is_object() ? add_entry(parse_index_table(entry)) : fail("an index is not a table");
  });
}

}  // namespace gpuready::project
