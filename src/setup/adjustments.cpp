#include "setup/adjustments.h"

#include "formats/packaging/wheel_name.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

bool is_bare(const formats::Requirement& requirement) {
  return requirement.unconditional() == requirement.name;
}

Result<void> refuse_mistaken_name(const std::string& text, const catalog::StackKnowledge& stacks) {
  // Such a name is also a valid package's, which anyone could publish.
  if (!contains(text, "@") && matches_any({"*.txt", "*.toml", "*.yml", "*.yaml", "setup.py"}, text)) {
    return fail(
        "{} is a file, not a package. Pass a requirements file with -r, or a project's folder with --dir",
        text);
  }
  const auto requirement = formats::Requirement::parse(text);
  if (requirement && stacks.misnamed.contains(requirement->name) && is_bare(*requirement)) {
    return fail(
        "{} is the name of another package; ask for {}. If you do want that other one, give its version, as "
        "in '{}>=0'",
        text, stacks.misnamed.at(requirement->name), text);
  }
  return {};
}

Strings package_names(const Strings& typed) {
  Strings names;
  for (const std::string& text : typed) {
    for (const std::string_view name : split(text, ',')) {
      add_once(names, trim(name) == "." ? "." : formats::normalize_name(trim(name)));
    }
  }
  std::erase(names, "");
  return names;
}

// Projects that expect a container's torch override it away, and its companions with it.
void keep_torch(const std::string& platform, const catalog::StackKnowledge& stacks,
                const catalog::Catalog& catalog, project::Project& project) {
  for (project::Declarations* declarations : {&project.native, &project.copied}) {
    const std::vector<project::Dependency> overrides = declarations->overrides;
    const auto removes = [&](const std::string& name) {
      const auto lines =
          filtered(overrides, [&](const project::Dependency& line) { return line.name == name; });
      return !lines.empty() && !any(lines, [&](const project::Dependency& line) {
        return project::may_apply(line.marker, platform);
      });
    };
    if (!removes("torch")) {
      continue;
    }
    Strings names;
    std::erase_if(declarations->overrides, [&](const project::Dependency& line) {
      const bool goes_with_torch =
          plan::is_torch_or_companion(line.name, catalog) || stacks.dates.comes_with_torch(line.name);
      if (goes_with_torch && removes(line.name)) {
        add_once(names, line.name);
      }
      return has(names, line.name);
    });
    project.is_uv_project &= declarations != &project.native;
    project.left_out.push_back(fmt::format(
        "the overrides that remove {} ({}): they are meant for a container that has its own torch",
        format_list(names), overrides.front().origin));
  }
}

// The typed requirement, with the extras and the marker of the line that it replaces.
project::Dependency in_place_of(project::Dependency typed, const project::Dependency& old) {
  if (typed.extras.empty() && typed.marker.empty() && old.extras.empty() && old.marker.empty()) {
    return typed;
  }
  if (typed.extras.empty()) {
    typed.extras = old.extras;
  }
  if (typed.marker.empty()) {
    typed.marker = old.marker;
  }
  if (typed.specifiers.empty() && typed.url.empty()) {
    typed.specifiers = old.specifiers;
    typed.url = old.url;
  }
  typed.text = project::requirement_text(typed);
  return typed;
}

void apply_remembered(project::Project& project, std::vector<plan::Replacement>& replaced) {
  std::vector<plan::Replacement> still_used;
  for (project::Dependency& line : project.copied.dependencies) {
    const plan::Replacement* known =
        first(replaced, [&](const plan::Replacement& r) { return r.line == line.text; });
    const auto by =
        known == nullptr ? fail("none") : project::parse_dependency(known->by, "the command line");
    if (by) {
      project.left_out.push_back(
          fmt::format("{} ({}): {} was asked for in its place", line.text, line.origin, by->text));
      still_used.push_back(*known);
      line = *by;
    }
  }
  replaced = std::move(still_used);
}

}  // namespace

Result<Strings> remember_options(const SetupOptions& options, const catalog::StackKnowledge& stacks,
                                 plan::ProjectSettings& settings) {
  Strings typed;
  Strings extras = options.extras;
  bool names_root = false;
  for (const std::string& text : options.requirements) {
    const auto [place, inside] = split_once(trim(text), "[");
    if (place == "." || place == "./") {
      names_root = true;
      extras.emplace_back(split_once(inside, "]").first);
      std::erase(settings.without, ".");
    } else if (const auto fine = refuse_mistaken_name(text, stacks); !fine) {
      return fail(fine.error());
    } else {
      typed.push_back(text);
      std::erase(settings.without, formats::Requirement::parse(text).value_or(formats::Requirement()).name);
    }
  }
  // A choice of extras or groups replaces the earlier one, and a plain `.` chooses none.
  if (names_root || !extras.empty()) {
    settings.extras = package_names(extras);
  }
  if (names_root || !options.groups.empty()) {
    settings.groups = package_names(options.groups);
  }
  for (const std::string& name : package_names(options.without)) {
    add_once(settings.without, name);
  }
  for (const std::string& name : package_names(options.ignored_sources)) {
    add_once(settings.ignored_sources, name);
  }
  settings.newest |= options.newest;
  return typed;
}

Result<void> set_lines_aside(const SetupOptions& options, const std::string& platform,
                             const catalog::StackKnowledge& stacks, const catalog::Catalog& catalog,
                             project::Project& project, plan::ProjectSettings& settings) {
  keep_torch(platform, stacks, catalog, project);
  Strings used{"."};
  for (project::Declarations* declarations : {&project.native, &project.copied}) {
    const std::size_t before = project.left_out.size();
    std::erase_if(declarations->dependencies, [&](const project::Dependency& line) {
      if (has(settings.without, line.name)) {
        used.push_back(line.name);
        project.left_out.push_back(fmt::format("{} ({}): as --without asks", line.text, line.origin));
        std::erase_if(project.local_packages,
                      [&](const project::LocalPackage& local) { return local.name == line.name; });
        declarations->sources.erase(line.name);
      }
      return has(settings.without, line.name);
    });
    for (const std::string& name : settings.ignored_sources) {
      bool had_source = declarations->sources.erase(name) > 0;
      for (project::Dependency& line : declarations->dependencies) {
        if (line.name == name && !std::exchange(line.url, "").empty()) {
          line.text = project::requirement_text(line);
          had_source = true;
        }
      }
      const auto is_torch_index = [&](const project::IndexEntry& index) {
        return name == "torch" && !project::torch_index_tag(index.url).empty() &&
               index.role != project::IndexEntry::Role::only_named_packages;
      };
      if (std::erase_if(declarations->indexes, is_torch_index) > 0 || had_source) {
        used.push_back(name);
        std::erase_if(project.local_packages,
                      [&](const project::LocalPackage& local) { return local.name == name; });
        project.left_out.push_back(fmt::format("the project's source for {}: as --ignore-source asks", name));
      }
    }
    project.is_uv_project &= declarations != &project.native || project.left_out.size() == before;
  }
  for (const auto& [flag, names] :
       {std::pair("--without", &options.without), std::pair("--ignore-source", &options.ignored_sources)}) {
    for (const std::string& name : package_names(*names)) {
      if (!has(used, name)) {
        return fail("{} {}: the project has no such line", flag, name);
      }
    }
  }
  const auto is_unused = [&](const std::string& name) { return !has(used, name); };
  std::erase_if(settings.without, is_unused);
  std::erase_if(settings.ignored_sources, is_unused);
  return {};
}

bool needs_separate_project(const project::Project& project) {
  return any(project.typed.dependencies, [&](const project::Dependency& typed) {
    const auto version = plan::exact_version(typed);
    return !typed.specifiers.empty() &&
           any(project.native.dependencies, [&](const project::Dependency& line) {
             return line.name == typed.name && line.origin != "pyproject.toml" && !line.specifiers.empty() &&
                    !(version && line.accepts(*version));
           });
  });
}

void apply_typed(const std::string& platform, project::Project& project, install::ManagedProject& managed,
                 plan::ProjectSettings& settings) {
  std::vector<project::Dependency> typed_lines = std::exchange(project.typed.dependencies, {});
  for (const project::Dependency& typed : typed_lines) {
    const auto is_same = [&](const project::Dependency& line) {
      return line.name == typed.name && project::may_apply(line.marker, platform);
    };
    const bool has_source = project.typed.sources.contains(typed.name);
    bool is_listed = false;
    for (const project::Dependency& line : filtered(project.copied.dependencies, is_same)) {
      is_listed = true;
      if (!is_bare(typed) || has_source) {
        std::erase_if(settings.replaced, [&](const plan::Replacement& r) { return r.line == line.text; });
        if (const std::string by = in_place_of(typed, line).text; by != line.text) {
          settings.replaced.push_back({line.text, by});
        }
      }
    }
    for (project::Dependency& line : project.native.dependencies) {
      if (is_same(line) && line.origin == "pyproject.toml" &&
          !has(mapped(typed_lines, [](const project::Dependency& d) { return d.text; }), line.text)) {
        is_listed = true;
        if (!is_bare(typed)) {
          const std::string old = line.text;
          line = in_place_of(typed, line);
          line.origin = "pyproject.toml";
          managed.set_dependency(old, line.text);
        }
      }
    }
    if (has_source) {
      project.copied.sources.erase(typed.name);
      project.native.sources.erase(typed.name);
    }
    if (!is_listed || has_source) {
      managed.set_dependency("", typed.text);
      project.native.dependencies.push_back(typed);
      project.native.dependencies.back().origin = "pyproject.toml";
    }
  }
  apply_remembered(project, settings.replaced);
}

void keep_locked_commits(project::Project& project) {
  for (const project::LockedPackage& locked : project.locked) {
    const std::string_view commit = split_once(locked.git, "#").second;
    const std::string decoded = formats::percent_decoded(split_once(locked.git, "#").first);
    const auto is_same_request = [&](std::string_view url, std::string_view revision) {
      return !commit.empty() && split_once(decoded, "?").first == url &&
             (revision.empty() ? !matches_any({"*rev=*", "*tag=*", "*branch=*"}, decoded)
                               : contains(decoded, fmt::format("={}", revision)));
    };
    const auto sources = project.native.sources.find(locked.name);
    if (sources == project.native.sources.end()) {
      continue;
    }
    for (project::SourceEntry& source : sources->second) {
      if (source.git && is_same_request(*source.git, source.rev.value_or(
                                                         source.tag.value_or(source.branch.value_or(""))))) {
        source.rev = commit;
        source.tag = source.branch = std::nullopt;
      }
    }
  }
}

}  // namespace gpuready::setup
