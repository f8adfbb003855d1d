// Packages in folders: their extras, groups and sources, and the members of a workspace.
#include "formats/packaging/wheel_name.h"
#include "formats/toml_update.h"
#include "os/files.h"
#include "project/reader.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::project {
namespace {

constexpr std::size_t k_most_local_packages = 500;

// Keys that are names of packages, extras or groups may be spelt in several ways.
const formats::Json& member_named(const formats::Json& table, const std::string& name) {
  for (const auto& item : table.items()) {
    if (formats::normalize_name(item.key()) == name) {
      return item.value();
    }
  }
  return formats::value_in(table, "/ ");
}

Strings normalized_keys(const formats::Json& table) {
  Strings keys;
  for (const auto& item : table.items()) {
    keys.push_back(formats::normalize_name(item.key()));
  }
  return keys;
}

formats::Json groups_of(const formats::Json& pyproject) {
  formats::Json groups = formats::value_in(pyproject, "/dependency-groups");
  if (const formats::Json& old_style = formats::value_in(pyproject, "/tool/uv/dev-dependencies");
      !old_style.is_null()) {
    formats::merge_values(groups, {{"dev", old_style}});
  }
  return groups;
}

Strings default_groups_of(const formats::Json& pyproject) {
  const Strings all_groups = normalized_keys(groups_of(pyproject));
  const formats::Json& named = formats::value_in(pyproject, "/tool/uv/default-groups");
  const Strings chosen =
      named.is_null() ? Strings{"dev"} : mapped(formats::texts_in(named, ""), formats::normalize_name);
  return filtered(all_groups, [&](const std::string& name) { return named == "all" || has(chosen, name); });
}

Strings sections_named(std::string_view kind, const Strings& names) {
  return mapped(names, [&](const std::string& name) {
    return fmt::format("{}:{}", kind, formats::normalize_name(name));
  });
}

Strings sections_of(const formats::Json& pyproject) {
  Strings sections = sections_named(
      "extra", normalized_keys(formats::value_in(pyproject, "/project/optional-dependencies")));
  append(sections, sections_named("group", normalized_keys(groups_of(pyproject))));
  return sections;
}

bool holds_password(const formats::Json& value) {
  if (!value.is_string()) {
    return value.is_structured() && any(value, holds_password);
  }
  std::vector<formats::Login> logins;
  for (const std::string_view word : words(value.get_ref<const std::string&>())) {
    formats::take_login(std::string(word.substr(std::min(word.find("http"), word.size()))), logins);
  }
  return !logins.empty();
}

Strings extras_among(const std::set<std::string>& sections) {
  Strings extras;
  for (const std::string& section : sections) {
    if (section.starts_with("extra:")) {
      extras.emplace_back(split_once(section, ":").second);
    }
  }
  return extras;
}

}  // namespace

Result<DeclarationReader::Package*> DeclarationReader::open_package(const std::string& folder,
                                                                    bool needs_extras) {
  auto known = m_packages.find(folder);
  if (known != m_packages.end() && !(needs_extras && known->second.description.has_unread_extras)) {
    return &known->second;
  }
  if (m_packages.size() > k_most_local_packages) {
    return fail("more than {} folders are installed as packages", k_most_local_packages);
  }
  if (!any(Strings{"/pyproject.toml", "/setup.py", "/setup.cfg"},
           [&](const std::string& f) { return os::exists(folder + f); })) {
    return fail("{} has no pyproject.toml or setup.py{}", shown_path(folder),
                os::exists(project.folder + "/.gitmodules")
                    ? "; if it is a git submodule, run `git submodule update --init --recursive`"
                    : "");
  }
  return (folder == project.folder ? request.pyproject : read_toml_file(folder + "/pyproject.toml"))
      .and_then([&](const formats::Json& pyproject) {
        return describe_package(folder, pyproject, needs_extras, project, tools);
      })
      .map([&](PackageDescription description) {
        Package& package = m_packages[folder];
        package.name = formats::normalize_name(formats::text_in(description.pyproject, "/project/name"));
        package.description = std::move(description);
        return &package;
      });
}

const DeclarationReader::Members& DeclarationReader::workspace_members() {
  if (!m_members) {
    m_members.emplace();
    const Strings excluded =
        mapped(formats::texts_in(request.pyproject, "/tool/uv/workspace/exclude"), normal_path);
    for (const std::string& pattern : formats::texts_in(request.pyproject, "/tool/uv/workspace/members")) {
      for (const std::string& folder : os::glob_paths(normal_path(join_path(project.folder, pattern)))) {
        const std::string name = formats::text_in(
            read_toml_file(folder + "/pyproject.toml").value_or(formats::Json()), "/project/name");
        if (!name.empty() && !matches_any(excluded, relative_to(folder, project.folder))) {
          m_members->emplace(formats::normalize_name(name), folder);
        }
      }
    }
  }
  return *m_members;
}

Result<void> DeclarationReader::complete_source(SourceEntry& source, const std::string& name,
                                                const std::string& folder) {
  if (source.workspace == true && name == m_packages[project.folder].name) {
    source = {.path = project.folder, .editable = true};
  } else if (source.workspace == true) {
    if (!workspace_members().contains(name)) {
      return fail("{} is no member of the workspace{}", name,
                  os::exists(project.folder + "/.gitmodules")
                      ? "; if it is in a git submodule, run `git submodule update --init --recursive`"
                      : "");
    }
    source.path = workspace_members().at(name);
    source.editable = source.editable.value_or(true);
  } else if (source.path) {
    source.path = normal_path(join_path(folder, *source.path));
  }
  // An index that only a local package defines is needed just for this source.
  if (source.index &&
      !any(project.native.indexes, [&](const IndexEntry& i) { return i.name == source.index; })) {
    Declarations its_own;
    const formats::Json table = {
        {"index", formats::value_in(m_packages[folder].description.pyproject, "/tool/uv/index")}};
    if (auto read = add_uv_settings(table, folder, "", its_own); !read) {
      return read;
    }
    if (IndexEntry* index =
            first(its_own.indexes, [&](const IndexEntry& i) { return i.name == source.index; })) {
      project.native.indexes.push_back({index->name, index->url, IndexEntry::Role::only_named_packages});
    }
  }
  source.extra = source.group = std::nullopt;
  std::optional<std::string>& url = source.git ? source.git : source.url;
  if (!url) {
    return {};
  }
  // The prefix tells that its password is for git.
  const std::string prefix = source.git && url->starts_with("http") ? "git+" : "";
  return clean_url(prefix + *url).map([&](const std::string& clean) { url = clean.substr(prefix.size()); });
}

// The package's own entries for `name`, or else the root's, as far as they hold for this platform and choice.
Result<std::vector<SourceEntry>> DeclarationReader::sources_for(const std::string& folder,
                                                                const std::string& name) {
  const Package& package = m_packages[folder];
  const formats::Json& written =
      member_named(formats::value_in(package.description.pyproject, "/tool/uv/sources"), name);
  if (written.is_null()) {
    return folder == project.folder ? std::vector<SourceEntry>() : sources_for(project.folder, name);
  }
  auto entries = formats::decode<std::vector<SourceEntry>>(
      written.is_array() ? written : formats::Json::array({written}));
  if (!entries) {
    return fail("in the source of {}, {}", name, entries.error().message);
  }
  for (SourceEntry& entry : *entries) {
    const std::string marker = with_extras_decided(entry.marker.value_or(""), extras_among(package.sections));
    entry.marker = marker.empty() ? std::nullopt : std::optional(marker);
  }
  std::erase_if(*entries, [&](const SourceEntry& entry) {
    return !may_apply(entry.marker.value_or(""), request.platform) ||
           (entry.extra && !package.sections.contains("extra:" + formats::normalize_name(*entry.extra))) ||
           (entry.group && !package.sections.contains("group:" + formats::normalize_name(*entry.group)));
  });
  for (SourceEntry& entry : *entries) {
    if (const auto completed = complete_source(entry, name, folder); !completed) {
      return fail(completed.error());
    }
  }
  return entries;
}

void DeclarationReader::install_root() {
  const Package& root = m_packages[project.folder];
  if (any(project.local_packages,
          [&](const LocalPackage& known) { return known.folder == project.folder; })) {
    return;
  }
  const formats::Json& pyproject = root.description.pyproject;
  project.local_packages.push_back(
      {root.name, formats::text_in(pyproject, "/project/version"), project.folder,
       normalized_keys(formats::value_in(pyproject, "/project/optional-dependencies")),
       root.description.builds_with_torch});
  project.native.dependencies.push_back({{.text = root.name, .name = root.name}, root.description.file});
  project.native.sources[root.name] = {{.path = project.folder, .editable = true}};
}

Result<void> DeclarationReader::add_local(const Dependency& dependency, SourceEntry source,
                                          Declarations& into) {
  const std::string folder = *source.path;
  // A member that nothing depends on is installed only if it says how to build it.
  const bool is_unrequired = std::exchange(source.workspace, std::nullopt) == true && !source.editable;
  if (is_unrequired) {
    source.editable = true;
  }
  if (!may_apply(dependency.marker, request.platform)) {
    return {};
  }
  if (folder == project.folder) {
    const Package& root = m_packages[folder];
    if (root.name.empty() && !root.description.has_unread_dependencies) {
      leave_out(fmt::format("the project itself ({}): the folder is not a package", dependency.origin));
      return {};
    }
    if (&into != &project.native && !root.description.can_be_built && has_module_named(folder, root.name)) {
      // pip builds it with setuptools, although uv would not.
      project.is_uv_project = false;
      install_root();
    }
    return open_package(folder, !dependency.extras.empty()).and_then([&](Package* /*opened*/) {
      return add_sections(folder, sections_named("extra", dependency.extras));
    });
  }
  if (!os::is_folder(folder) && matches_any({"*.whl", "*.tar.*", "*.zip", "*.tgz"}, folder)) {
    if (const auto readable = os::require_readable(folder); !readable) {
      return fail("{}: {}", shown_path(folder), readable.error().message);
    }
    into.dependencies.push_back(dependency);
    into.sources[dependency.name] = {{.path = folder, .marker = source.marker}};
    return {};
  }
  const auto opened = open_package(folder, !dependency.extras.empty());
  if (!opened) {
    return fail(opened.error());
  }
  const PackageDescription& description = (*opened)->description;
  Dependency named = dependency;
  named.name = (*opened)->name.empty() ? dependency.name : (*opened)->name;
  named.text = requirement_text(named);
  const bool is_built =
      source.package.value_or(formats::value_in(description.pyproject, "/tool/uv/package") != false &&
                              (description.can_be_built || !is_unrequired));
  if (is_built || &into != &project.native) {
    into.dependencies.push_back(named);
    into.sources[named.name] = {source};
    if (!any(project.local_packages, [&](const LocalPackage& known) { return known.folder == folder; })) {
      project.local_packages.push_back(
          {named.name, formats::text_in(description.pyproject, "/project/version"), folder,
           normalized_keys(formats::value_in(description.pyproject, "/project/optional-dependencies")),
           description.builds_with_torch});
    }
  }
  Strings sections = sections_named("extra", dependency.extras);
  sections.emplace_back("");
  return add_sections(folder, sections);
}

Result<void> DeclarationReader::add_package_line(const std::string& folder, const std::string& text,
                                                 const std::string& origin) {
  auto dependency = parse_dependency(text, origin);
  if (!dependency) {
    return fail(dependency.error());
  }
  if (contains(dependency->marker, "extra")) {
    dependency->marker = with_extras_decided(dependency->marker, extras_among(m_packages[folder].sections));
    dependency->text = requirement_text(*dependency);
  }
  if (!may_apply(dependency->marker, request.platform)) {
    return {};
  }
  if (dependency->name == m_packages[folder].name) {
    return add_sections(folder, sections_named("extra", dependency->extras));
  }
  const auto sources = sources_for(folder, dependency->name);
  if (!sources) {
    return fail(sources.error());
  }
  if (sources->empty()) {
    return add_dependency({dependency->text, origin}, project.native);
  }
  if (sources->front().path && !formats::WheelName::parse(*sources->front().path)) {
    return add_local(*dependency, sources->front(), project.native);
  }
  project.native.dependencies.push_back(*dependency);
  project.native.sources.emplace(dependency->name, *sources);
  return {};
}

Result<void> DeclarationReader::add_section(const std::string& folder, const std::string& section) {
  const PackageDescription description = m_packages[folder].description;
  const formats::Json& pyproject = description.pyproject;
  const std::string kind(split_once(section, ":").first);
  const std::string name(split_once(section, ":").second);
  const std::string file = shown_path(join_path(folder, description.file));
  const formats::Json choices =
      kind == "group" ? groups_of(pyproject) : formats::value_in(pyproject, "/project/optional-dependencies");
  const formats::Json& entries =
      kind.empty() ? formats::value_in(pyproject, "/project/dependencies") : member_named(choices, name);
  if (kind.empty() ? description.has_unread_dependencies : kind == "extra" && description.has_unread_extras) {
    project.unread_file = file;
    return {};
  }
  if (!kind.empty() && entries.is_null()) {
    const Strings names = normalized_keys(choices);
    return fail("{} has no {} named {}{}", file, kind, name,
                names.empty() ? "" : "; " + expected_one_of(name, names));
  }
  if (kind.empty()) {
    const auto python =
        formats::Requirement::parse("python " + formats::text_in(pyproject, "/project/requires-python"));
    if (!python) {
      return fail("{}: {}", file, python.error().message);
    }
    append(project.requires_python, python->specifiers);
  }
  const std::string origin = kind.empty() ? file : fmt::format("{}, {} {}", file, kind, name);
  for (const formats::Json& entry : entries) {
    const std::string included = formats::text_in(entry, "/include-group");
    if (!entry.is_string() && included.empty()) {
      return fail("{}: a list of dependencies holds something other than strings", origin);
    }
    auto added = included.empty() ? add_package_line(folder, entry.get<std::string>(), origin)
                                  : add_sections(folder, sections_named("group", {included}));
    if (!added) {
      return fail("{}: {}", origin, added.error().message);
    }
  }
  return {};
}

Result<void> DeclarationReader::add_sections(const std::string& folder, const Strings& sections) {
  Package& package = m_packages[folder];
  package.sections.insert(sections.begin(), sections.end());
  for (const std::string& section : sections) {
    if (package.sections_read.insert(section).second) {
      if (auto added = add_section(folder, section); !added) {
        return added;
      }
    }
  }
  return {};
}

Strings DeclarationReader::chosen_sections() const {
  Strings sections = sections_named("extra", request.extras);
  append(sections, sections_named("group", request.groups));
  return sections;
}

Result<void> DeclarationReader::add_members(const Members& members) {
  for (const auto& [name, folder] : members) {
    project.is_uv_project = false;
    auto added = add_local({{.text = name, .name = name}, "the workspace"},
                           {.path = folder, .workspace = true}, project.native);
    if (!added) {
      return added;
    }
    const formats::Json pyproject = m_packages[folder].description.pyproject;
    Strings sections = sections_named("group", default_groups_of(pyproject));
    append(sections,
           filtered(chosen_sections(), [&](const std::string& s) { return has(sections_of(pyproject), s); }));
    if (added = add_sections(folder, sections); !added) {
      return added;
    }
    for (const std::string& section : sections_of(pyproject)) {
      if (const auto [kind, choice] = split_once(section, ":");
          !m_packages[folder].sections.contains(section)) {
        leave_out(fmt::format("the {0} {1} of {2}: --{0} NAME adds one", kind, choice, name));
      }
    }
  }
  return {};
}

Result<void> DeclarationReader::add_root(PackageDescription package) {
  const formats::Json pyproject = package.pyproject;
  const formats::Json& uv = formats::value_in(pyproject, "/tool/uv");
  const formats::Json& is_package = formats::value_in(uv, "/package");
  const bool is_built = is_package.is_boolean() ? is_package == true : package.can_be_built;
  project.is_uv_project &= package.is_standard && formats::value_in(uv, "/managed") != false;
  Package& root = m_packages[project.folder] = {
      std::move(package), formats::normalize_name(formats::text_in(pyproject, "/project/name"))};
  append(project.left_out, root.description.left_out);
  if (is_built && !root.name.empty()) {
    install_root();
  }
  // A workspace's root that has no dependencies stands for all its members.
  const auto members =
      formats::value_in(pyproject, "/project/dependencies").empty() ? workspace_members() : Members();
  Strings sections = chosen_sections();
  std::erase_if(sections, [&](const std::string& section) {
    return !has(sections_of(pyproject), section) && any(members, [&](const auto& member) {
      return has(sections_of(read_toml_file(member.second + "/pyproject.toml").value_or(formats::Json())),
                 section);
    });
  });
  sections.insert(sections.begin(), "");
  append(sections, sections_named("group", default_groups_of(pyproject)));
  auto done = add_uv_settings(uv, project.folder, "pyproject.toml", project.native)
                  .map_error([](const Error& error) { return Error{"pyproject.toml: " + error.message}; })
                  .and_then([&] { return add_sections(project.folder, sections); });
  // A file that holds a password is not copied: to a backup, a download or a lock.
  project.is_uv_project &= !holds_password(pyproject);
  done = done.and_then([&] { return add_members(members); });
  // The root's sources also hold for its overrides.
  for (const Dependency& line : std::vector(project.native.overrides)) {
    if (const auto sources = sources_for(project.folder, line.name);
        sources && !sources->empty() && !sources->front().path) {
      project.native.sources.emplace(line.name, *sources);
    }
  }
  return done;
}

void DeclarationReader::finish() {
  const Package& root = m_packages[project.folder];
  const formats::Json& pyproject = root.description.pyproject;
  const Strings by_default = default_groups_of(pyproject);
  for (const std::string kind : {"extra", "group"}) {
    const formats::Json choices = kind == "group"
                                      ? groups_of(pyproject)
                                      : formats::value_in(pyproject, "/project/optional-dependencies");
    Strings unused;
    for (const std::string& name : normalized_keys(choices)) {
      if (root.sections.contains(fmt::format("{}:{}", kind, name))) {
        if (kind == "extra" || !has(by_default, name)) {
          (kind == "extra" ? project.extras : project.groups).push_back(name);
        }
        continue;
      }
      unused.push_back(name);
      for (const std::string& text : formats::texts_in(member_named(choices, name), "")) {
        if (const auto line = formats::Requirement::parse(text);
            line && may_apply(line->marker, request.platform)) {
          project.optional_requirements.push_back(*line);
        }
      }
    }
    if (!unused.empty()) {
      leave_out(fmt::format("the {0}{1} {2}: --{0} NAME adds one", kind, unused.size() == 1 ? "" : "s",
                            format_list(unused, 40)));
    }
  }
  if (root.description.has_unread_extras && !root.description.has_unread_dependencies) {
    leave_out("the extras that its build computes: --extra NAME adds one");
  }
}

}  // namespace gpuready::project
