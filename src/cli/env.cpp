#include "cli/output.h"
#include "os/file_writing.h"
#include "os/host.h"
#include "plan/project_settings.h"
#include "project/project_folder.h"
#include "setup/saved_environment.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

class EnvCommand final : public Subcommand {
public:
  std::string name() const override { return "env"; }
  std::string help() const override {
    return "Print the shell lines that activate the project, with the modules and variables it needs";
  }

  std::vector<Flag> flags() override {
    return {{"--dir", "DIR",
             "The project's folder, which may be another user's (default: the nearest project)", &m_folder},
            {"--shell", "SHELL", "bash, zsh or fish (default: the shell that runs this command)", &m_shell,
             suggest_words("bash, zsh, fish")},
            {"--set", "NAME=VALUE", "First save this variable in the project; may be repeated", &m_set},
            {"--unset", "NAME", "First save that this variable is to be removed", &m_unset},
            {"--module", "NAME",
             "First save the modules to load, in place of the saved ones; may be repeated", &m_modules},
            {"--reset", "", "First drop all that --set, --unset and --module have saved", &m_reset}};
  }

  Result<int> run(const catalog::Catalog& /*catalog*/) override {
    const auto shell = chosen_shell();
    const auto here = m_folder ? Result<void>() : os::require_current_folder(".");
    if (!shell || !here) {
      return fail(shell ? here.error() : shell.error());
    }
    const setup::ProjectSearch search = project_search(*this, m_folder);
    auto saved = setup::find_saved_environment(search);
    if (saved && (m_reset || !m_set.empty() || !m_unset.empty() || !m_modules.empty())) {
      saved = search.find()
                  .and_then([&](const auto& folder) { return save(folder.value_or(search.start()), search); })
                  .and_then([&] { return setup::find_saved_environment(search); });
    }
    if (!saved) {
      return fail(saved.error());
    }
    if (*saved) {
      (*saved)->settings.set[std::string(setup::k_applied_mark)] = (*saved)->folder;
    } else {
      os::print_progress(
          fmt::format("No project with settings from `gpuready setup` is in {}.",
                      search.find().value_or(std::nullopt).value_or(search.start() + " or above")));
    }
    return print_output(*saved ? plan::shell_lines((*saved)->settings, (*saved)->virtual_environment, *shell)
                               : "# nothing is saved\n")
        .map([] { return 0; });
  }

private:
  // $SHELL is the login shell, which a job script need not run in.
  Result<plan::Shell> chosen_shell() const {
    const std::string name(file_name(m_shell.value_or(os::parent_program())));
    if (m_shell && !has(Strings{"bash", "sh", "zsh", "fish"}, name)) {
      return fail("--shell {}: expected bash, zsh or fish", *m_shell);
    }
    return name == "fish" ? plan::Shell::fish : name == "zsh" ? plan::Shell::zsh : plan::Shell::bash;
  }

  Result<plan::ShellSettings> changed(plan::ShellSettings own) const {
    own = m_reset ? plan::ShellSettings() : own;
    own.modules = m_modules.empty() ? own.modules : m_modules;
    for (const std::string& assignment : m_set) {
      const std::string name(split_once(assignment, "=").first);
      if (!contains(assignment, "=")) {
        return fail("--set {}: expected NAME=VALUE", assignment);
      }
      own.set[name] = split_once(assignment, "=").second;
      std::erase(own.unset, name);
    }
    for (const std::string& name : m_unset) {
      own.set.erase(name);
      add_once(own.unset, name);
    }
    return own.validate().map([&] { return own; });
  }

  Result<void> save(const std::string& folder, const setup::ProjectSearch& search) const {
    const std::string path = join_path(folder, "pyproject.toml");
    // Without that file, the project is theirs whose other files are there.
    const auto lock =
        search
            .require_trusted(folder, os::is_absent(path) ? project::project_files_in(folder) : Strings{path})
            .and_then([&] { return search.require_trusted_environment(folder); })
            .and_then([&] { return os::lock_folder(folder); });
    if (!lock) {
      return fail(lock.error());
    }
    const auto text = os::is_absent(path) ? std::string() : os::read_bytes(path);
    const auto settings =
        text.and_then([](const std::string& content) { return plan::ProjectSettings::parse(content); });
    if (!settings) {
      return fail("{}: {}", path, settings.error().message);
    }
    return changed(settings->env)
        .and_then([&](const plan::ShellSettings& own) { return plan::with_own_settings(*text, own); })
        .and_then([&](const std::string& edited) { return os::write_file(path, edited); })
        .map([&] { os::print_progress("Saved in " + path); });
  }

  std::optional<std::string> m_folder;
  std::optional<std::string> m_shell;
  Strings m_set;
  Strings m_unset;
  Strings m_modules;
  bool m_reset = false;
};

}  // namespace

SubcommandPointer make_env_command() {
  return std::make_unique<EnvCommand>();
}

}  // namespace gpuready::cli
