#include "cli/output.h"
#include "workflow/commands.h"

namespace gpuready::cli {
namespace {

class EnvCommand final : public Subcommand {
public:
  std::string name() const override { return "env"; }
  std::string help() const override {
    return tr("Print the shell lines that activate the project, with the modules and variables it needs");
  }

  std::vector<Flag> flags() override {
    return {
        {"--dir", "DIR",
         tr("The project's folder, which may be another user's (default: the nearest project)"), &m_folder},
        {"--shell", "SHELL", tr("bash, zsh or fish (default: the shell that runs this command)"),
         &m_options.shell, suggest_words("bash,zsh,fish")},
        {"--set", "NAME=VALUE", tr("First save this variable in the project; may be repeated"),
         &m_options.set},
        {"--unset", "NAME", tr("First save that this variable is to be removed"), &m_options.unset},
        {"--module", "NAME",
         tr("First save the modules to load, in place of the saved ones; may be repeated"),
         &m_options.modules},
        {"--reset", "", tr("First drop all that --set, --unset and --module have saved"), &m_options.reset}};
  }

  Result<int> run(const catalog::Catalog& /*catalog*/) override {
    m_options.search = project_search(*this, m_folder);
    return workflow::run_env(m_options).and_then(print_and_succeed);
  }

private:
  std::optional<std::string> m_folder;
  workflow::EnvOptions m_options;
};

}  // namespace

SubcommandPointer make_env_command() {
  return std::make_unique<EnvCommand>();
}

}  // namespace gpuready::cli
