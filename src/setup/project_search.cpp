#include "setup/project_search.h"

#include "os/files.h"
#include "os/ownership.h"
#include "os/variables.h"
#include "plan/project_settings.h"
#include "project/project_folder.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

bool is_same_folder(const std::optional<std::string>& path, const std::string& folder) {
  return path && os::exists(folder) && os::identity_of(*path) == os::identity_of(folder);
}

}  // namespace

bool is_applied(const std::string& folder) {
  const auto applied = os::variable(std::string(k_project_variable));
  return applied && applied->starts_with('/') && is_same_folder(applied, folder);
}

std::string ProjectSearch::start() const {
  if (named || !code) {
    return os::absolute_path(named.value_or("."));
  }
  return os::absolute_path(os::is_folder(*code) ? *code : parent_of(*code));
}

Result<std::optional<std::string>> ProjectSearch::find() const {
  if (named) {
    if (const auto usable =
            os::require_current_folder(*named).and_then([&] { return os::require_folder(*named); });
        !usable) {
      return fail("--dir {folder}: {reason}", *named, usable.error().message);
    }
  }
  return project::nearest_project(start());
}

Result<void> ProjectSearch::require_trusted(const std::string& folder, const Strings& paths) const {
  if (is_same_folder(named, folder) || is_same_folder(code, folder) || is_applied(folder)) {
    return {};
  }
  for (const std::string& name : paths) {
    const std::string path = join_path(folder, name);
    if (const auto owner = os::untrusted_owner(path)) {
      return fail(Error{join_sentences(
          {tr("{path} belongs to another user ({owner}), who could make you run any program through it.",
              path, *owner),
           folder == start()
               ? tr("If it is not your project, work in a folder of your own.")
               : tr("If it is not your project, put a pyproject.toml, which may be empty, in {folder}.",
                    start()),
           tr("If you trust it, name its folder: {command}", command_naming(folder))})});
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
  Strings paths;
  // A pyproject.toml that does not mention gpuready has no settings for it.
  if (const auto text = os::read_text(join_path(folder, "pyproject.toml"));
      !text || contains(*text, "gpuready")) {
    paths.emplace_back("pyproject.toml");
  }
  append(paths, {std::string(plan::k_separate_folder), join_path(plan::k_separate_folder, "pyproject.toml")});
  return require_trusted(folder, paths);
}

Result<void> ProjectSearch::require_trusted_start() const {
  const std::string folder = start();
  // In a folder that others cannot write to, only its owner can have created the files.
  if (!os::is_shared_folder(folder)) {
    return {};
  }
  Strings paths = project::project_files_in(folder);
  append(paths, {"requirements", "uv.toml", "uv.lock", "poetry.lock", "pdm.lock", ".python-version"});
  TRY(require_trusted(folder, paths));
  TRY(require_trusted_settings(folder));
  return require_trusted_environment(folder);
}

std::string ProjectSearch::command_naming(const std::string& folder) const {
  Strings words{"gpuready", command_line.front(), "--dir", folder};
  bool is_before_separator = true;
  for (std::size_t i = 1; i < command_line.size(); ++i) {
    const std::string& word = command_line[i];
    is_before_separator &= word != "--";
    if (is_before_separator && word == "--dir") {
      ++i;
    } else if (!is_before_separator || !word.starts_with("--dir=")) {
      words.push_back(word);
    }
  }
  return join(mapped(words, shell_quote), " ");
}

}  // namespace gpuready::setup
