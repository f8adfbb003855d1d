#include "cli/machine_flags.h"
#include "cli/output.h"
#include "workflow/commands.h"

namespace gpuready::cli {
namespace {

class ExplainCommand final : public Subcommand {
public:
  std::string name() const override { return "explain"; }
  std::string help() const override {
    return tr("Name the root cause in the logs of a failed installation or job");
  }

  std::vector<Flag> flags() override {
    const auto selects_python = [](const Flag& flag) {
      return flag.name == "--python" || flag.name == "--dir";
    };
    return join_flags(
        {{{"logs", "LOG", tr("The log files or folders of one job (default, or for -: standard input)"),
           &m_options.logs},
          {"--check", "", tr("Also check this machine and its Python environment for that cause"),
           &m_options.checks_machine},
          {"--encoding", "NAME", tr("The logs' encoding if it is not UTF-8, such as CP932, EUC-JP or GBK"),
           &m_options.encoding}},
         filtered(m_machine.environment_flags(), selects_python),
         m_machine.probe_flags(),
         m_output.flags()});
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    m_options.machine = TRY(m_machine.options(*this));
    return m_output.run_and_print(catalog, [&] { return workflow::run_explain(m_options, catalog); });
  }

private:
  workflow::ExplainOptions m_options;
  MachineFlags m_machine;
  Output m_output;
};

}  // namespace

SubcommandPointer make_explain_command() {
  return std::make_unique<ExplainCommand>();
}

}  // namespace gpuready::cli
