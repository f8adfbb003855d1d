#include "os/file_writing.h"
#include "os/terminal.h"
#include "os/this_process.h"
#include "plan/project_settings.h"
#include "project/project_folder.h"
#include "setup/saved_environment.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "workflow/commands.h"

namespace gpuready::workflow {
namespace {

// The default is the parent process and not $SHELL, because a batch script need not run in the login shell.
Result<plan::Shell> choose_shell(const std::optional<std::string>& given) {
  const std::string name(file_name(given.value_or(os::parent_program())));
  if (name == "fish" || name == "zsh") {
    return name == "fish" ? plan::Shell::fish : plan::Shell::zsh;
  }
  if (given && name != "bash" && name != "sh") {
    return fail("--shell {name}: expected bash, zsh or fish", *given);
  }
  return plan::Shell::bash;
}

Result<plan::ShellSettings> with_changes(plan::ShellSettings settings, const EnvOptions& options) {
  if (options.reset) {
    settings = {};
  }
  if (!options.modules.empty()) {
    settings.modules = options.modules;
  }
  for (const std::string& assignment : options.set) {
    if (!contains(assignment, "=")) {
      return fail("--set {text}: expected NAME=VALUE", assignment);
    }
    const auto [name, value] = split_once(assignment, "=");
    settings.set[std::string(name)] = value;
    std::erase(settings.unset, name);
  }
  for (const std::string& name : options.unset) {
    settings.set.erase(name);
    add_once(settings.unset, name);
  }
  TRY(settings.validate());
  return settings;
}

Result<void> save_changes(const std::string& folder, const EnvOptions& options) {
  const setup::ProjectSearch& search = options.search;
  const std::string path = join_path(folder, "pyproject.toml");
  // Without a pyproject.toml, the other project files show who owns the project.
  const Strings owned_files = os::is_absent(path) ? project::project_files_in(folder) : Strings{path};
  TRY(search.require_trusted(folder, owned_files));
  TRY(search.require_trusted_environment(folder));
  const auto lock = TRY(os::lock_folder(folder));
  const auto text = os::is_absent(path) ? std::string() : os::read_bytes(path);
  const auto settings =
      text.and_then([](const std::string& content) { return plan::ProjectSettings::parse(content); });
  if (!settings) {
    return fail("{path}: {reason}", path, settings.error().message);
  }
  const plan::ShellSettings changed = TRY(with_changes(settings->env, options));
  const std::string edited = TRY(plan::with_own_settings(*text, changed));
  TRY(os::write_file(path, edited));
  os::print_to_stderr(tr("Saved in {path}", path));
  return {};
}

}  // namespace

Result<std::string> run_env(const EnvOptions& options) {
  const setup::ProjectSearch& search = options.search;
  const plan::Shell shell = TRY(choose_shell(options.shell));
  if (!search.named) {
    TRY(os::require_current_folder("."));
  }
  auto saved = TRY(setup::find_saved_environment(search));
  if (options.reset || !options.set.empty() || !options.unset.empty() || !options.modules.empty()) {
    const auto folder = TRY(search.find());
    TRY(save_changes(folder.value_or(search.start()), options));
    saved = TRY(setup::find_saved_environment(search));
  }
  if (saved) {
    saved->settings.set[std::string(setup::k_project_variable)] = saved->folder;
    return plan::shell_lines(saved->settings, saved->virtual_environment, shell);
  }
  const auto folder = search.find().value_or(std::nullopt);
  os::print_to_stderr(
      folder ? tr("No project with settings from `gpuready setup` is in {folder}.", *folder)
             : tr("No project with settings from `gpuready setup` is in {folder} or above.", search.start()));
  // untranslated: shell code
  return "# nothing is saved\n";
}

}  // namespace gpuready::workflow
