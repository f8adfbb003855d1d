#include "cli/command.h"
#include "cli/dialog.h"
#include "cli/flag_values.h"
#include "cli/machine_flags.h"
#include "cli/output.h"
#include "os/process.h"
#include "os/terminal.h"
#include "workflow/commands.h"

namespace gpuready::cli {
namespace {

class FixCommand final : public Subcommand {
public:
  std::string name() const override { return "fix"; }
  std::string help() const override {
    return tr("Repair a Python environment in place, prove the repair by real imports, and keep a way back");
  }

  std::vector<Flag> flags() override {
    return join_flags(
        {m_machine.environment_flags(),
         {{"--dry-run", "", tr("Show the changes, and make none"), &m_options.is_dry_run},
          {"-y,--yes", "", tr("Do not ask before changing the environment"), &m_yes},
          {"--undo", "", tr("Put back the files that the last repair replaced; needs no network"),
           &m_options.undoes},
          {"--import-timeout", "SECONDS", tr("How long importing one package may take (default: 120)"),
           &m_import_timeout},
          {"--torch-index", "URL",
           tr("A mirror of PyTorch's download server: the folder that holds cu126, cu128 and so on"),
           &m_options.torch_index}},
         m_machine.target_flags(),
         m_machine.probe_flags(),
         m_output.flags()});
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    FlagValues values;
    m_options.import_timeout_seconds = values.whole("--import-timeout", m_import_timeout, 86400);
    TRY(values.result());
    TRY(m_output.validate(catalog));
    m_options.machine = TRY(m_machine.options(*this));
    m_options.ignored = m_output.ignored_ids();
    if (m_yes || can_ask()) {
      m_options.confirm = [&](const report::Report& preview) {
        show_preview(preview, catalog);
        return m_yes || user_agrees(tr("Make these changes? [Y/n]"));
      };
    }
    auto report = workflow::run_fix(m_options, catalog);
    if (!report && os::interruption() != 0) {
      os::print_to_stderr(tr("Interrupted. The environment is as it was."));
      return 128 + os::interruption();
    }
    return m_output.print(TRY(std::move(report)), catalog);
  }

private:
  workflow::FixOptions m_options;
  bool m_yes = false;
  std::optional<std::string> m_import_timeout;
  MachineFlags m_machine;
  Output m_output;
};

}  // namespace

SubcommandPointer make_fix_command() {
  return std::make_unique<FixCommand>();
}

}  // namespace gpuready::cli
