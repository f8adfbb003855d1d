#include "setup/requirement_edits.h"

#include "util/ranges.h"

namespace gpuready::setup {
namespace {

bool is_only_a_name(const formats::Requirement& requirement) {
  return requirement.unconditional() == requirement.name;
}

Result<void> refuse_mistaken_name(const std::string& text, const catalog::StackKnowledge& stacks) {
  // Such a file name is also a valid package name, which anyone could publish.
  if (!contains(text, "@") && matches_any({"*.txt", "*.toml", "*.yml", "*.yaml", "setup.py"}, text)) {
    return fail(
        "{name} is a file, not a package. Pass a requirements file with -r, or a project's folder with --dir",
        text);
  }
  const auto requirement = formats::Requirement::parse(text);
  if (requirement && stacks.misnamed.contains(requirement->name) && is_only_a_name(*requirement)) {
    return fail(
        "{name} is the name of another package; ask for {intended}. If you do want that other one, give its "
        "version, as in '{name}>=0'",
        text, stacks.misnamed.at(requirement->name));
  }
  return {};
}

Strings split_names(const Strings& typed) {
  Strings names;
  for (const std::string& text : typed) {
    for (const std::string_view name : split(text, ',')) {
      add_once(names, trim(name) == "." ? "." : formats::normalize_name(trim(name)));
    }
  }
  std::erase(names, "");
  return names;
}

// A project that expects a container's torch may remove torch and its companions with overrides whose markers
// never hold. Returns whether there were such overrides.
bool drop_torch_removals(project::Declarations& declarations, const plan::PlanRequest& request,
                         const catalog::Catalog& catalog, Strings& left_out) {
  Strings removed;
  for (const project::Dependency& line : declarations.overrides) {
    const auto keeps_it = [&](const project::Dependency& other) {
      return other.name == line.name && project::may_apply(other.marker, request.target.platform);
    };
    if ((plan::is_torch_or_companion(line.name, catalog) ||
         request.stacks->dates.comes_with_torch(line.name)) &&
        !any(declarations.overrides, keeps_it)) {
      add_once(removed, line.name);
    }
  }
  if (!has(removed, "torch")) {
    return false;
  }
  left_out.push_back(
      tr("the overrides that remove {packages} ({origin}): they are meant for a container that has its own "
         "torch",
         format_list(removed), declarations.overrides.front().origin));
  std::erase_if(declarations.overrides, [&](const auto& line) { return has(removed, line.name); });
  return true;
}

// Returns whether the package had a source, a URL or, for torch, an index.
bool drop_source(const std::string& name, project::Declarations& declarations) {
  bool had_source = declarations.sources.erase(name) > 0;
  for (project::Dependency& line : declarations.dependencies) {
    if (line.name == name && !line.url.empty()) {
      line.url.clear();
      line.text = project::requirement_text(line);
      had_source = true;
    }
  }
  const auto is_torch_index = [&](const project::IndexEntry& index) {
    return name == "torch" && !project::torch_index_tag(index.url).empty() &&
           index.role != project::IndexEntry::Role::only_named_packages;
  };
  return std::erase_if(declarations.indexes, is_torch_index) > 0 || had_source;
}

// Applies --without and --ignore-source. Returns the packages that they matched.
Strings drop_named_lines(project::Declarations& declarations, const plan::ProjectSettings& settings,
                         Strings& left_out) {
  Strings matched;
  const auto is_unwanted = [&](const project::Dependency& line) { return has(settings.without, line.name); };
  for (const project::Dependency& line : filtered(declarations.dependencies, is_unwanted)) {
    matched.push_back(line.name);
    left_out.push_back(tr("{line} ({origin}): as --without asks", line.text, line.origin));
    declarations.sources.erase(line.name);
  }
  std::erase_if(declarations.dependencies, is_unwanted);
  for (const std::string& name : settings.ignored_sources) {
    if (drop_source(name, declarations)) {
      matched.push_back(name);
      left_out.push_back(tr("the project's source for {package}: as --ignore-source asks", name));
    }
  }
  return matched;
}

// The typed requirement, completed with the extras, marker and versions of the line that it replaces.
project::Dependency replacement_for(project::Dependency typed, const project::Dependency& old) {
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

// Also forgets the replacements whose lines no longer exist.
void apply_replacements(project::Project& project, std::vector<plan::Replacement>& replacements) {
  std::vector<plan::Replacement> used;
  for (project::Dependency& line : project.copied.dependencies) {
    const auto* replacement = first(replacements, [&](const auto& each) { return each.line == line.text; });
    if (replacement == nullptr) {
      continue;
    }
    if (const auto typed = project::parse_dependency(replacement->by, tr("the command line"))) {
      project.left_out.push_back(tr("{line} ({origin}): {replacement} was asked for in its place", line.text,
                                    line.origin, typed->text));
      used.push_back(*replacement);
      line = *typed;
    }
  }
  replacements = std::move(used);
}

}  // namespace

Result<Strings> save_options(const SetupOptions& options, const catalog::StackKnowledge& stacks,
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
    } else {
      TRY(refuse_mistaken_name(text, stacks));
      typed.push_back(text);
      std::erase(settings.without, project::requirement_name(text));
    }
  }
  // A choice of extras or groups replaces the earlier one, and a plain `.` chooses none.
  if (names_root || !extras.empty()) {
    settings.extras = split_names(extras);
  }
  if (names_root || !options.groups.empty()) {
    settings.groups = split_names(options.groups);
  }
  for (const std::string& name : split_names(options.without)) {
    add_once(settings.without, name);
  }
  for (const std::string& name : split_names(options.ignored_sources)) {
    add_once(settings.ignored_sources, name);
  }
  settings.newest |= options.newest;
  return typed;
}

Result<void> leave_lines_out(const SetupOptions& options, const catalog::Catalog& catalog,
                             SetupInputs& inputs) {
  project::Project& project = inputs.project;
  const bool had_removals = drop_torch_removals(project.native, inputs.request, catalog, project.left_out);
  drop_torch_removals(project.copied, inputs.request, catalog, project.left_out);
  Strings matched = drop_named_lines(project.native, inputs.settings, project.left_out);
  if (had_removals || !matched.empty()) {
    project.is_uv_project = false;
  }
  append(matched, drop_named_lines(project.copied, inputs.settings, project.left_out));
  std::erase_if(project.local_packages, [&](const auto& local) { return has(matched, local.name); });
  const auto is_unmatched = [&](const std::string& name) { return name != "." && !has(matched, name); };
  for (const auto& [flag, names] : {std::pair("--without", split_names(options.without)),
                                    std::pair("--ignore-source", split_names(options.ignored_sources))}) {
    if (const std::string* name = first(names, is_unmatched)) {
      return fail("{flag} {name}: the project has no such line", flag, *name);
    }
  }
  std::erase_if(inputs.settings.without, is_unmatched);
  std::erase_if(inputs.settings.ignored_sources, is_unmatched);
  return {};
}

bool typed_contradicts_project(const project::Project& project) {
  return any(project.typed.dependencies, [&](const project::Dependency& typed) {
    const auto version = plan::exact_version(typed);
    return !typed.specifiers.empty() &&
           any(project.native.dependencies, [&](const project::Dependency& line) {
             return line.name == typed.name && !line.is_in_project_table() && !line.specifiers.empty() &&
                    !(version && line.accepts(*version));
           });
  });
}

void add_typed_requirements(SetupInputs& inputs) {
  project::Project& project = inputs.project;
  std::vector<plan::Replacement>& replacements = inputs.settings.replaced;
  const std::vector<project::Dependency> typed_lines = std::exchange(project.typed.dependencies, {});
  const Strings typed_texts = mapped(typed_lines, [](const auto& line) { return line.text; });
  for (const project::Dependency& typed : typed_lines) {
    const auto is_same_package = [&](const project::Dependency& line) {
      return line.name == typed.name && project::may_apply(line.marker, inputs.request.target.platform);
    };
    const bool has_source = project.typed.sources.contains(typed.name);
    bool is_listed = any(project.copied.dependencies, is_same_package);
    for (const project::Dependency& line : project.copied.dependencies) {
      if (is_same_package(line) && (!is_only_a_name(typed) || has_source)) {
        std::erase_if(replacements, [&](const plan::Replacement& old) { return old.line == line.text; });
        if (const std::string text = replacement_for(typed, line).text; text != line.text) {
          replacements.push_back({line.text, text});
        }
      }
    }
    for (project::Dependency& line : project.native.dependencies) {
      if (is_same_package(line) && line.is_in_project_table() && !has(typed_texts, line.text)) {
        is_listed = true;
        if (!is_only_a_name(typed)) {
          const std::string old = line.text;
          line = replacement_for(typed, line);
          line.origin = "pyproject.toml";
          inputs.managed.set_dependency(old, line.text);
        }
      }
    }
    if (has_source) {
      project.copied.sources.erase(typed.name);
      project.native.sources.erase(typed.name);
    }
    if (!is_listed || has_source) {
      inputs.managed.set_dependency("", typed.text);
      project.native.dependencies.push_back(typed);
      project.native.dependencies.back().origin = "pyproject.toml";
    }
  }
  apply_replacements(project, replacements);
}

void pin_locked_commits(project::Project& project) {
  for (const project::LockedPackage& locked : project.locked) {
    const auto [encoded_url, commit] = split_once(locked.git, "#");
    auto* sources = find_mapped(project.native.sources, locked.name);
    if (sources == nullptr || commit.empty()) {
      continue;
    }
    const std::string url = formats::percent_decoded(encoded_url);
    for (project::SourceEntry& source : *sources) {
      const std::string revision = source.rev.value_or(source.tag.value_or(source.branch.value_or("")));
      const bool is_same_revision = revision.empty() ? !matches_any({"*rev=*", "*tag=*", "*branch=*"}, url)
                                                     : contains(url, "=" + revision);
      if (source.git == split_once(url, "?").first && is_same_revision) {
        source.rev = commit;
        source.tag = source.branch = std::nullopt;
      }
    }
  }
}

}  // namespace gpuready::setup
