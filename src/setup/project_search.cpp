#include "setup/project_search.h"

#include "os/files.h"
#include "os/host.h"
#include "os/ownership.h"
#include "plan/project_settings.h"
#include "project/project_folder.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

bool names_folder(const std::optional<std::string>& path, const std::string& folder) {
  return path && os::exists(folder) && os::identity_of(*path) == os::identity_of(folder);
}

}  // namespace

bool is_applied(const std::string& folder) {
  const auto mark = os::variable(std::string(k_applied_mark));
  return mark && mark->starts_with('/') && names_folder(mark, folder);
}

std::string ProjectSearch::start() const {
  return os::absolute_path(named || !code         ? named.value_or(".")
                           : os::is_folder(*code) ? *code
                                                  : parent_of(*code));
}

Result<std::optional<std::string>> ProjectSearch::find() const {
  if (named) {
    if (const auto usable =
            os::require_current_folder(*named).and_then([&] { return os::require_folder(*named); });
        !usable) {
      return fail("--dir {}: {}", *named, usable.error().message);
    }
  }
  return project::nearest_project(start());
}

Result<void> ProjectSearch::require_trusted(const std::string& folder, const Strings& paths) const {
  if (names_folder(named, folder) || names_folder(code, folder) || is_applied(folder)) {
    return {};
  }
  for (const std::string& name : paths) {
    const std::string path = join_path(folder, name);
    if (const auto owner = os::other_owner(path)) {
      return fail(
          "{} belongs to another user ({}), who could make you run any program through it. If it is not your "
          "project, {}. If you trust it, name its folder: {}",
          path, *owner,
          folder == start() ? "work in a folder of your own"
                            : fmt::format("put a pyproject.toml, which may be empty, in {}", start()),
          command_naming(folder));
    }
  }
  return {};
}

Result<void> ProjectSearch::require_trusted_environment(const std::string& folder) const {
  // bin/python is left out: it links to a Python that a site's staff often own.
  return require_trusted(folder, {".venv", ".venv/pyvenv.cfg", ".venv/lib", ".venv/bin", ".venv/bin/activate",
                                  ".venv/bin/activate.fish"});
}

Result<void> ProjectSearch::require_trusted_settings(const std::string& folder) const {
  // A pyproject.toml that does not mention gpuready gives it nothing.
  const auto text = os::read_text(join_path(folder, "pyproject.toml"));
  Strings paths = text && !contains(*text, "gpuready") ? Strings() : Strings{"pyproject.toml"};
  append(paths, {std::string(plan::k_separate_folder), join_path(plan::k_separate_folder, "pyproject.toml")});
  return require_trusted(folder, paths);
}

Result<void> ProjectSearch::require_trusted_start() const {
  const std::string folder = start();
  // Elsewhere only the folder's owner can have put the files there.
  if (!os::is_shared_folder(folder)) {
    return {};
  }
  Strings paths = project::project_files_in(folder);
  append(paths, {"requirements", "uv.toml", "uv.lock", "poetry.lock", "pdm.lock", ".python-version"});
  return require_trusted(folder, paths)
      .and_then([&] { return require_trusted_settings(folder); })
      .and_then([&] { return require_trusted_environment(folder); });
}

std::string ProjectSearch::command_naming(const std::string& folder) const {
  Strings words{"gpuready", command_line.front(), "--dir", folder};
  bool is_own_flag = true;
  for (std::size_t i = 1; i < command_line.size(); ++i) {
    const std::string& word = command_line[i];
    is_own_flag &= word != "--";
    if (is_own_flag && word == "--dir") {
      ++i;
    } else if (!is_own_flag || !word.starts_with("--dir=")) {
      words.push_back(word);
    }
  }
  return join(mapped(words, shell_quote), " ");
}

}  // namespace gpuready::setup
