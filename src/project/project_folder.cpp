#include "project/project_folder.h"

#include "formats/toml_update.h"
#include "os/files.h"
#include "os/ownership.h"
#include "plan/project_settings.h"
#include "project/package_files.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::project {
namespace {

// Names such as env.yml are also used for files that are not conda's.
bool lists_dependencies(const std::string& path) {
  if (!matches_pattern("*.y*ml", file_name(path))) {
    return true;
  }
  const std::string text = os::read_text(path).value_or("");
  return any(lines(text),
             [](std::string_view line) { return contains(split_once(line, "#").first, "dependencies"); });
}

formats::Json pyproject_of(const std::string& folder) {
  return read_toml_file(join_path(folder, "pyproject.toml")).value_or(formats::Json());
}

bool is_project_folder(const std::string& folder) {
  // Another user's file in a folder that all may write to must not hide the project above. If it claims to be
  // gpuready's, it counts, and is then refused in words.
  const auto counts = [&](const std::string& path) {
    return !os::other_owner(path) || os::other_owner(folder) || !os::is_shared_folder(folder) ||
           file_name(path) == plan::k_separate_folder ||
           (file_name(path) == "pyproject.toml" &&
            contains(os::read_text(path).value_or("gpuready"), "gpuready"));
  };
  // The usual case needs no listing, which is slow on a cluster's file system.
  const std::string usual = join_path(folder, "pyproject.toml");
  return (os::exists(usual) && counts(usual)) || any(project_files_in(folder), counts);
}

// A repository's examples and documents often have requirement files of their own, and still belong to the
// project around them.
std::optional<std::string> project_in_same_repository(std::string folder) {
  const auto holds = [&](std::string_view name) { return os::exists(join_path(folder, name)); };
  if (any(Strings{"pyproject.toml", std::string(plan::k_separate_folder), "setup.py", ".venv"}, holds)) {
    return std::nullopt;
  }
  std::optional<std::string> found;
  while (!holds(".git")) {
    if (folder == "/") {
      return std::nullopt;
    }
    folder = parent_of(folder);
    if (!found && (holds(plan::k_separate_folder) ||
                   !formats::value_in(pyproject_of(folder), "/tool/gpuready").is_null())) {
      found = folder;
    }
  }
  return os::is_shared_folder(folder) ? std::nullopt : found;
}

}  // namespace

DependencyFiles find_dependency_files(const std::string& folder) {
  DependencyFiles found;
  const Strings names = os::names_in(folder);
  const Strings inner = mapped(os::names_in(join_path(folder, "requirements")),
                               [](const std::string& name) { return "requirements/" + name; });
  const auto add = [&](const std::string& pattern, Strings& list) {
    for (const std::string& name : !contains(pattern, "*")  ? Strings{pattern}
                                   : contains(pattern, "/") ? inner
                                                            : names) {
      if (matches_pattern(pattern, name) && !has(found.usual, name)) {
        const std::string path = join_path(folder, name);
        if (os::exists(path) && !os::is_folder(path) && lists_dependencies(path)) {
          add_once(list, name);
        }
      }
    }
  };
  add("requirements.txt", found.usual);
  for (const std::string name :
       {"requirements", "base", "main", "default", "core", "common", "runtime", "prod"}) {
    add(fmt::format("requirements/{}.txt", name), found.usual);
  }
  for (const std::string name :
       {"requirements.in", "requirement.txt", "environment.y*ml", "pixi.toml", "env.y*ml", "conda*.y*ml"}) {
    add(name, found.usual);
  }
  for (const std::string name :
       {"requirements*.txt", "*requirements.txt", "requirements/*.txt", "environment*.y*ml"}) {
    add(name, found.others);
  }
  return found;
}

Strings project_files_in(const std::string& folder) {
  const DependencyFiles listed = find_dependency_files(folder);
  Strings names{"pyproject.toml", std::string(plan::k_separate_folder), "setup.py", "setup.cfg"};
  append(names, listed.usual);
  append(names, listed.others);
  return filtered(mapped(names, [&](const std::string& name) { return join_path(folder, name); }),
                  [](const std::string& path) { return os::exists(path) || os::link_target(path); });
}

std::optional<std::string> nearest_project(const std::string& folder) {
  std::string place = os::absolute_path(folder);
  while (file_name(place) == plan::k_separate_folder || !is_project_folder(place)) {
    if (place == "/") {
      return std::nullopt;
    }
    place = parent_of(place);
  }
  place = project_in_same_repository(place).value_or(place);
  const bool may_be_member = os::exists(join_path(place, "pyproject.toml")) &&
                             !os::exists(join_path(place, plan::k_separate_folder)) &&
                             formats::value_in(pyproject_of(place), "/tool/gpuready").is_null();
  return may_be_member ? workspace_around(place).value_or(place) : place;
}

std::optional<std::string> workspace_around(const std::string& folder) {
  const auto members_owner = os::other_owner(join_path(folder, "pyproject.toml"));
  for (std::string root = folder; root != "/";) {
    root = parent_of(root);
    const auto owner = os::other_owner(join_path(root, "pyproject.toml"));
    const formats::Json pyproject = !owner || owner == members_owner ? pyproject_of(root) : formats::Json();
    const auto lists = [&](const std::string& key) {
      return matches_any(mapped(formats::texts_in(pyproject, "/tool/uv/workspace/" + key), normal_path),
                         relative_to(folder, root));
    };
    if (lists("members") && !lists("exclude")) {
      return root;
    }
  }
  return std::nullopt;
}

Result<void> refuse_foreign_workspace(const std::string& folder) {
  const auto is_workspace = [](const std::string& place) {
    return !formats::value_in(pyproject_of(place), "/tool/uv/workspace").is_null();
  };
  // uv looks no further than the first pyproject.toml above the project.
  std::string above = parent_of(folder);
  while (above != "/" && !os::exists(join_path(above, "pyproject.toml"))) {
    above = parent_of(above);
  }
  const std::string path = join_path(above, "pyproject.toml");
  const auto owner = os::other_owner(path);
  if (!owner || !is_workspace(above) || is_workspace(folder)) {
    return {};
  }
  return fail(
      "{} belongs to another user ({}) and declares a uv workspace, so uv could take its settings from "
      "there. "
      "To keep your project apart, add the line [tool.uv.workspace] to {}/pyproject.toml. If you trust that "
      "workspace and want to set it up, name it: gpuready setup --dir {}",
      path, *owner, folder, shell_quote(above));
}

}  // namespace gpuready::project
