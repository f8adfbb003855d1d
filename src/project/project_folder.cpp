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

bool has_gpuready_settings(const std::string& folder) {
  return os::exists(join_path(folder, plan::k_separate_folder)) ||
         !formats::value_in(pyproject_in(folder), "/tool/gpuready").is_null();
}

bool is_project_folder(const std::string& folder) {
  // Another user's file in a world-writable folder must not hide the project above. A file that claims to be
  // gpuready's still counts, so that the caller can refuse it with a message.
  const auto counts = [&](const std::string& path) {
    return !os::untrusted_owner(path) || os::untrusted_owner(folder) || !os::is_shared_folder(folder) ||
           file_name(path) == plan::k_separate_folder ||
           (file_name(path) == "pyproject.toml" &&
            contains(os::read_text(path).value_or("gpuready"), "gpuready"));
  };
  // Try pyproject.toml first, because listing a folder is slow on a cluster's file system.
  const std::string usual = join_path(folder, "pyproject.toml");
  return (os::exists(usual) && counts(usual)) || any(project_files_in(folder), counts);
}

// A repository's examples and docs often have their own requirements files. Such a folder still belongs to an
// enclosing project that gpuready has set up, which this function returns.
std::optional<std::string> enclosing_repository_project(std::string folder) {
  const auto has_file = [&](std::string_view name) { return os::exists(join_path(folder, name)); };
  if (any(Strings{"pyproject.toml", std::string(plan::k_separate_folder), "setup.py", ".venv"}, has_file)) {
    return std::nullopt;
  }
  std::optional<std::string> found;
  while (!has_file(".git")) {
    if (folder == "/") {
      return std::nullopt;
    }
    folder = parent_of(folder);
    if (!found && has_gpuready_settings(folder)) {
      found = folder;
    }
  }
  return os::is_shared_folder(folder) ? std::nullopt : found;
}

}  // namespace

DependencyFiles find_dependency_files(const std::string& folder) {
  DependencyFiles found;
  Strings names = os::names_in(folder);
  for (const std::string& name : os::names_in(join_path(folder, "requirements"))) {
    names.push_back("requirements/" + name);
  }
  const auto add = [&](const std::string& pattern, Strings& list) {
    // A fixed name is tried directly, so it is found even in a folder that cannot be listed.
    for (const std::string& name : contains(pattern, "*") ? names : Strings{pattern}) {
      if (matches_pattern(pattern, name) && contains(pattern, "/") == contains(name, "/") &&
          !has(found.automatic, name)) {
        const std::string path = join_path(folder, name);
        if (os::exists(path) && !os::is_folder(path) && lists_dependencies(path)) {
          add_once(list, name);
        }
      }
    }
  };
  add("requirements.txt", found.automatic);
  for (const std::string name :
       {"requirements", "base", "main", "default", "core", "common", "runtime", "prod"}) {
    add(fmt::format("requirements/{}.txt", name), found.automatic);
  }
  for (const std::string name :
       {"requirements.in", "requirement.txt", "environment.y*ml", "pixi.toml", "env.y*ml", "conda*.y*ml"}) {
    add(name, found.automatic);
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
  append(names, listed.automatic);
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
  place = enclosing_repository_project(place).value_or(place);
  const bool may_be_member = os::exists(join_path(place, "pyproject.toml")) && !has_gpuready_settings(place);
  return may_be_member ? workspace_around(place).value_or(place) : place;
}

std::optional<std::string> workspace_around(const std::string& folder) {
  const auto members_owner = os::untrusted_owner(join_path(folder, "pyproject.toml"));
  for (std::string root = folder; root != "/";) {
    root = parent_of(root);
    const auto owner = os::untrusted_owner(join_path(root, "pyproject.toml"));
    const formats::Json pyproject = !owner || owner == members_owner ? pyproject_in(root) : formats::Json();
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
    return !formats::value_in(pyproject_in(place), "/tool/uv/workspace").is_null();
  };
  // uv looks no further than the first pyproject.toml above the project.
  std::string above = parent_of(folder);
  while (above != "/" && !os::exists(join_path(above, "pyproject.toml"))) {
    above = parent_of(above);
  }
  const std::string path = join_path(above, "pyproject.toml");
  const auto owner = os::untrusted_owner(path);
  if (!owner || !is_workspace(above) || is_workspace(folder)) {
    return {};
  }
  return fail(
      "{file} belongs to another user ({owner}) and declares a uv workspace, so uv could take its settings "
      "from there. To keep your project apart, add the line [tool.uv.workspace] to {folder}/pyproject.toml. "
      "If you trust that workspace and want to set it up, name it: gpuready setup --dir {workspace}",
      path, *owner, folder, shell_quote(above));
}

}  // namespace gpuready::project
