// Reads packages in local folders: the project itself, workspace members, and paths in requirement lines.
//
// uv could read most of them, but it would run their build code in the user's folders, and the planner needs
// their requirements before uv runs. So this file follows uv's rules for extras, groups and sources, and puts
// the dependencies of all local packages into the project's own list. Each list is read once, so cycles end.
#include "formats/packaging/wheel_name.h"
#include "formats/toml_update.h"
#include "os/files.h"
#include "project/declaration_reader.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::project {
namespace {

using ListKind = DependencyList::Kind;
using DependencyLists = std::vector<DependencyList>;

constexpr std::size_t k_max_local_packages = 500;

// The name of a package, extra or group has several spellings: "a_b" and "A-B" are the same key.
formats::Json member_named(const formats::Json& table, const std::string& name) {
  for (const auto& item : table.items()) {
    if (formats::normalize_name(item.key()) == name) {
      return item.value();
    }
  }
  return nullptr;
}

// The table of the package's extras or groups.
formats::Json lists_table(const formats::Json& pyproject, ListKind kind) {
  if (kind == ListKind::extra) {
    return formats::value_in(pyproject, "/project/optional-dependencies");
  }
  formats::Json groups = formats::value_in(pyproject, "/dependency-groups");
  if (const formats::Json& dev = formats::value_in(pyproject, "/tool/uv/dev-dependencies"); !dev.is_null()) {
    formats::merge_values(groups, {{"dev", dev}});
  }
  return groups;
}

Strings list_names(const formats::Json& pyproject, ListKind kind) {
  const formats::Json table = lists_table(pyproject, kind);
  Strings names;
  for (const auto& item : table.items()) {
    names.push_back(formats::normalize_name(item.key()));
  }
  return names;
}

bool declares_list(const formats::Json& pyproject, const DependencyList& list) {
  return has(list_names(pyproject, list.kind), list.name);
}

DependencyLists lists_named(const Strings& extras, const Strings& groups = {}) {
  DependencyLists lists;
  for (const std::string& name : extras) {
    lists.push_back({ListKind::extra, formats::normalize_name(name)});
  }
  for (const std::string& name : groups) {
    lists.push_back({ListKind::group, formats::normalize_name(name)});
  }
  return lists;
}

Strings default_groups_of(const formats::Json& pyproject) {
  const formats::Json& setting = formats::value_in(pyproject, "/tool/uv/default-groups");
  const Strings chosen =
      setting.is_null() ? Strings{"dev"} : mapped(formats::texts_in(setting, ""), formats::normalize_name);
  return filtered(list_names(pyproject, ListKind::group),
                  [&](const std::string& name) { return setting == "all" || has(chosen, name); });
}

Strings extras_among(const std::set<DependencyList>& lists) {
  Strings extras;
  for (const DependencyList& list : lists) {
    if (list.kind == ListKind::extra) {
      extras.push_back(list.name);
    }
  }
  return extras;
}

bool contains_password(const formats::Json& value) {
  if (!value.is_string()) {
    return value.is_structured() && any(value, contains_password);
  }
  std::vector<formats::Login> logins;
  for (const std::string_view word : words(value.get_ref<const std::string&>())) {
    formats::take_login(std::string(word.substr(std::min(word.find("http"), word.size()))), logins);
  }
  return !logins.empty();
}

Error unknown_list_error(const std::string& file, const DependencyList& list, const Strings& names) {
  const std::string problem = list.kind == ListKind::extra
                                  ? tr("{file} has no extra named {name}", file, list.name)
                                  : tr("{file} has no group named {name}", file, list.name);
  return names.empty() ? Error{problem} : error_in(problem)({expected_one_of(list.name, names)});
}

}  // namespace

Error DeclarationReader::with_submodule_hint(const std::string& problem) const {
  if (!os::exists(project.folder + "/.gitmodules")) {
    return {problem};
  }
  return {join_sentences(
      {problem, tr("If it is in a git submodule, run `git submodule update --init --recursive`.")})};
}

// Puts the folder's package into m_packages.
Result<void> DeclarationReader::open_package(const std::string& folder, bool needs_extras) {
  if (m_packages.contains(folder) && !(needs_extras && m_packages[folder].description.has_unread_extras)) {
    return {};
  }
  if (m_packages.size() > k_max_local_packages) {
    return fail("more than {limit} folders are installed as packages", k_max_local_packages);
  }
  if (!any(Strings{"/pyproject.toml", "/setup.py", "/setup.cfg"},
           [&](const std::string& file) { return os::exists(folder + file); })) {
    return fail(with_submodule_hint(tr("{folder} has no pyproject.toml or setup.py.", display_path(folder))));
  }
  const formats::Json pyproject =
      TRY(folder == project.folder ? request.pyproject : read_toml_file(folder + "/pyproject.toml"));
  PackageDescription description = TRY(describe_package(folder, pyproject, needs_extras, project, tools));
  m_packages[folder].name = package_name_in(description.pyproject);
  m_packages[folder].description = std::move(description);
  return {};
}

const DeclarationReader::Members& DeclarationReader::workspace_members() {
  if (!m_members) {
    m_members.emplace();
    const Strings excluded =
        mapped(formats::texts_in(request.pyproject, "/tool/uv/workspace/exclude"), normal_path);
    for (const std::string& pattern : formats::texts_in(request.pyproject, "/tool/uv/workspace/members")) {
      for (const std::string& folder : os::glob_paths(normal_path(join_path(project.folder, pattern)))) {
        const std::string name = package_name_in(pyproject_in(folder));
        if (!name.empty() && !matches_any(excluded, relative_to(folder, project.folder))) {
          m_members->emplace(name, folder);
        }
      }
    }
  }
  return *m_members;
}

// Makes a source that the package in `folder` declares usable from any other folder.
Result<void> DeclarationReader::resolve_source(SourceEntry& source, const std::string& name,
                                               const std::string& folder) {
  if (source.workspace == true && name == m_packages[project.folder].name) {
    source = {.path = project.folder, .editable = true};
  } else if (source.workspace == true) {
    if (!workspace_members().contains(name)) {
      return fail(with_submodule_hint(tr("{package} is not a member of the workspace.", name)));
    }
    source.path = workspace_members().at(name);
    source.editable = source.editable.value_or(true);
  } else if (source.path) {
    source.path = normal_path(join_path(folder, *source.path));
  }
  // An index that only a local package defines is used for this source and nothing else.
  if (source.index && !has_name(project.native.indexes, *source.index)) {
    Declarations local;
    const formats::Json table = {
        {"index", formats::value_in(m_packages[folder].description.pyproject, "/tool/uv/index")}};
    TRY(add_uv_settings(table, folder, "", local));
    if (const IndexEntry* index = find_by_name(local.indexes, *source.index)) {
      project.native.indexes.push_back({index->name, index->url, IndexEntry::Role::only_named_packages});
    }
  }
  source.extra = source.group = std::nullopt;
  std::optional<std::string>& url = source.git ? source.git : source.url;
  if (!url) {
    return {};
  }
  // The prefix marks the URL's login as one for git.
  const std::string prefix = source.git && url->starts_with("http") ? "git+" : "";
  return expand_url(prefix + *url).map([&](const std::string& clean) { url = clean.substr(prefix.size()); });
}

// The package's sources for `name`, or else the root's, that apply to the platform and the chosen lists.
Result<std::vector<SourceEntry>> DeclarationReader::sources_for(const std::string& folder,
                                                                const std::string& name) {
  const Package& package = m_packages[folder];
  const formats::Json written =
      member_named(formats::value_in(package.description.pyproject, "/tool/uv/sources"), name);
  if (written.is_null()) {
    return folder == project.folder ? std::vector<SourceEntry>() : sources_for(project.folder, name);
  }
  auto entries = formats::decode<std::vector<SourceEntry>>(as_array(written));
  if (!entries) {
    return fail("in the source of {package}: {reason}", name, entries.error().message);
  }
  const auto is_chosen = [&](ListKind kind, const std::optional<std::string>& list) {
    return !list || package.chosen_lists.contains({kind, formats::normalize_name(*list)});
  };
  std::vector<SourceEntry> sources;
  for (SourceEntry& entry : *entries) {
    const std::string marker = evaluate_extras(entry.marker.value_or(""), extras_among(package.chosen_lists));
    entry.marker = marker.empty() ? std::nullopt : std::optional(marker);
    if (may_apply(marker, request.platform) && is_chosen(ListKind::extra, entry.extra) &&
        is_chosen(ListKind::group, entry.group)) {
      TRY(resolve_source(entry, name, folder));
      sources.push_back(std::move(entry));
    }
  }
  return sources;
}

// Returns false if the folder is already recorded.
bool DeclarationReader::record_local_package(const std::string& name, const std::string& folder) {
  if (any(project.local_packages, [&](const LocalPackage& known) { return known.folder == folder; })) {
    return false;
  }
  const PackageDescription& package = m_packages[folder].description;
  project.local_packages.push_back({name, formats::text_in(package.pyproject, "/project/version"), folder,
                                    list_names(package.pyproject, ListKind::extra),
                                    package.builds_with_torch});
  return true;
}

void DeclarationReader::install_root() {
  const Package& root = m_packages[project.folder];
  if (record_local_package(root.name, project.folder)) {
    project.native.dependencies.push_back({{.text = root.name, .name = root.name}, root.description.file});
    project.native.sources[root.name] = {{.path = project.folder, .editable = true}};
  }
}

// Adds a dependency on a local folder or archive.
Result<void> DeclarationReader::add_local(Dependency dependency, SourceEntry source, Declarations& into) {
  if (!may_apply(dependency.marker, request.platform)) {
    return {};
  }
  const std::string folder = *source.path;
  const bool is_native = &into == &project.native;
  DependencyLists lists = lists_named(dependency.extras);
  if (folder == project.folder) {
    const Package& root = m_packages[folder];
    if (root.name.empty() && !root.description.has_unread_dependencies) {
      leave_out(tr("the project itself ({origin}): the folder is not a package", dependency.origin));
      return {};
    }
    if (!is_native && !root.description.can_be_built && has_module_named(folder, root.name)) {
      // pip builds such a package with setuptools, but `uv sync` does not install it.
      project.is_uv_project = false;
      install_root();
    }
    return open_package(folder, !lists.empty()).and_then([&] { return add_lists(folder, lists); });
  }
  if (!os::is_folder(folder) && matches_any({"*.whl", "*.tar.*", "*.zip", "*.tgz"}, folder)) {
    into.dependencies.push_back(dependency);
    into.sources[dependency.name] = {{.path = folder, .marker = source.marker}};
    return os::require_readable(folder).map_error(error_in(display_path(folder)));
  }
  TRY(open_package(folder, !lists.empty()));
  const Package& package = m_packages[folder];
  if (!package.name.empty()) {
    dependency.name = package.name;
  }
  dependency.text = requirement_text(dependency);
  bool is_installed = formats::value_in(package.description.pyproject, "/tool/uv/package") != false;
  if (source.workspace == true && !source.editable.has_value()) {
    // This is a workspace member that nothing depends on. uv installs it only if it has a build system.
    source.editable = true;
    is_installed &= package.description.can_be_built;
  }
  source.workspace.reset();
  if (source.package.value_or(is_installed) || !is_native) {
    into.dependencies.push_back(dependency);
    into.sources[dependency.name] = {source};
    record_local_package(dependency.name, folder);
  }
  lists.push_back({ListKind::required});
  return add_lists(folder, lists);
}

Result<void> DeclarationReader::add_package_line(const std::string& folder, Dependency dependency) {
  if (contains(dependency.marker, "extra")) {
    dependency.marker = evaluate_extras(dependency.marker, extras_among(m_packages[folder].chosen_lists));
    dependency.text = requirement_text(dependency);
  }
  if (!may_apply(dependency.marker, request.platform)) {
    return {};
  }
  if (dependency.name == m_packages[folder].name) {
    return add_lists(folder, lists_named(dependency.extras));
  }
  const std::vector<SourceEntry> sources = TRY(sources_for(folder, dependency.name));
  if (sources.empty()) {
    return add_dependency({dependency.text, dependency.origin}, project.native);
  }
  if (sources.front().path && !formats::WheelName::parse(*sources.front().path)) {
    return add_local(dependency, sources.front(), project.native);
  }
  project.native.dependencies.push_back(dependency);
  project.native.sources.emplace(dependency.name, sources);
  return {};
}

Result<void> DeclarationReader::add_list(const std::string& folder, const DependencyList& list) {
  const PackageDescription& package = m_packages[folder].description;
  const std::string file = display_path(join_path(folder, package.file));
  if ((list.kind == ListKind::required && package.has_unread_dependencies) ||
      (list.kind == ListKind::extra && package.has_unread_extras)) {
    project.unread_file = file;
    return {};
  }
  // This is a copy, because adding a line may replace the package's description.
  formats::Json entries;
  std::string origin = file;
  if (list.kind == ListKind::required) {
    entries = formats::value_in(package.pyproject, "/project/dependencies");
    const std::string range = formats::text_in(package.pyproject, "/project/requires-python");
    const auto python = TRY(formats::Requirement::parse("python " + range).map_error(error_in(file)));
    append(project.requires_python, python.specifiers);
  } else {
    entries = member_named(lists_table(package.pyproject, list.kind), list.name);
    if (entries.is_null()) {
      return fail(unknown_list_error(file, list, list_names(package.pyproject, list.kind)));
    }
    origin = list.kind == ListKind::extra ? tr("{file}, extra {name}", file, list.name)
                                          : tr("{file}, group {name}", file, list.name);
  }
  const auto add_entry = [&](const formats::Json& entry) -> Result<void> {
    if (const std::string group = formats::text_in(entry, "/include-group"); !group.empty()) {
      return add_lists(folder, lists_named({}, {group}));
    }
    if (!entry.is_string()) {
      return fail("a list of dependencies holds something other than strings");
    }
    Dependency dependency = TRY(parse_dependency(entry.get<std::string>(), origin));
    return add_package_line(folder, std::move(dependency));
  };
  return try_each(entries, add_entry).map_error(error_in(origin));
}

Result<void> DeclarationReader::add_lists(const std::string& folder, const DependencyLists& lists) {
  Package& package = m_packages[folder];
  // Choose all before reading any: a marker or source in one list may depend on another list.
  package.chosen_lists.insert(lists.begin(), lists.end());
  return try_each(lists, [&](const DependencyList& list) {
    return package.read_lists.insert(list).second ? add_list(folder, list) : Result<void>();
  });
}

Result<void> DeclarationReader::add_member(const std::string& name, const std::string& folder) {
  project.is_uv_project = false;
  const Dependency dependency{{.text = name, .name = name}, tr("the workspace")};
  TRY(add_local(dependency, {.path = folder, .workspace = true}, project.native));
  const formats::Json pyproject = m_packages[folder].description.pyproject;
  DependencyLists lists = lists_named({}, default_groups_of(pyproject));
  append(lists, lists_named(request.extras, request.groups));
  std::erase_if(lists, [&](const DependencyList& list) { return !declares_list(pyproject, list); });
  TRY(add_lists(folder, lists));
  for (const DependencyList& list :
       lists_named(list_names(pyproject, ListKind::extra), list_names(pyproject, ListKind::group))) {
    if (!m_packages[folder].chosen_lists.contains(list)) {
      leave_out(list.kind == ListKind::extra
                    ? tr("the extra {name} of {package}: --extra NAME adds one", list.name, name)
                    : tr("the group {name} of {package}: --group NAME adds one", list.name, name));
    }
  }
  return {};
}

Result<void> DeclarationReader::add_root(PackageDescription package) {
  const formats::Json pyproject = package.pyproject;
  const formats::Json& uv = formats::value_in(pyproject, "/tool/uv");
  const formats::Json& is_package = formats::value_in(uv, "/package");
  const bool is_installed = is_package.is_boolean() ? is_package == true : package.can_be_built;
  // Editing a file with a password in place would copy the password into a backup, a bundle or uv.lock.
  project.is_uv_project &=
      package.is_standard && formats::value_in(uv, "/managed") != false && !contains_password(pyproject);
  append(project.left_out, package.left_out);
  m_packages[project.folder] = {std::move(package), package_name_in(pyproject)};
  if (is_installed && !package_name_in(pyproject).empty()) {
    install_root();
  }
  // If the root of a workspace has no dependencies, all members are installed.
  const Members members =
      formats::value_in(pyproject, "/project/dependencies").empty() ? workspace_members() : Members();
  DependencyLists lists = lists_named(request.extras, request.groups);
  std::erase_if(lists, [&](const DependencyList& list) {
    return !declares_list(pyproject, list) &&
           any(members, [&](const auto& member) { return declares_list(pyproject_in(member.second), list); });
  });
  lists.insert(lists.begin(), {ListKind::required});
  append(lists, lists_named({}, default_groups_of(pyproject)));
  TRY(add_uv_settings(uv, project.folder, "pyproject.toml", project.native)
          .map_error(error_in("pyproject.toml")));
  TRY(add_lists(project.folder, lists));
  for (const auto& [name, folder] : members) {
    TRY(add_member(name, folder));
  }
  // The root's sources also apply to its overrides.
  for (const Dependency& line : std::vector(project.native.overrides)) {
    if (const auto sources = sources_for(project.folder, line.name);
        sources && !sources->empty() && !sources->front().path) {
      project.native.sources.emplace(line.name, *sources);
    }
  }
  return {};
}

void DeclarationReader::record_extras_and_groups() {
  const Package& root = m_packages[project.folder];
  const formats::Json& pyproject = root.description.pyproject;
  const Strings default_groups = default_groups_of(pyproject);
  std::map<ListKind, Strings> unused;
  for (const ListKind kind : {ListKind::extra, ListKind::group}) {
    const formats::Json table = lists_table(pyproject, kind);
    for (const auto& list : table.items()) {
      const std::string name = formats::normalize_name(list.key());
      if (!root.chosen_lists.contains({kind, name})) {
        unused[kind].push_back(name);
        for (const std::string& text : formats::texts_in(list.value(), "")) {
          if (const auto line = formats::Requirement::parse(text);
              line && may_apply(line->marker, request.platform)) {
            project.optional_requirements.push_back(*line);
          }
        }
      } else if (kind == ListKind::extra) {
        project.extras.push_back(name);
      } else if (!has(default_groups, name)) {
        project.groups.push_back(name);
      }
    }
  }
  if (const Strings& names = unused[ListKind::extra]; !names.empty()) {
    leave_out(tr_plural("the extra {names}: --extra NAME adds one",
                        "the extras {names}: --extra NAME adds one", names.size(), format_list(names, 40)));
  }
  if (const Strings& names = unused[ListKind::group]; !names.empty()) {
    leave_out(tr_plural("the group {names}: --group NAME adds one",
                        "the groups {names}: --group NAME adds one", names.size(), format_list(names, 40)));
  }
  if (root.description.has_unread_extras && !root.description.has_unread_dependencies) {
    leave_out(tr("the extras that its build computes: --extra NAME adds one"));
  }
}

}  // namespace gpuready::project
