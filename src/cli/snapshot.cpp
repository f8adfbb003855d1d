#include "cli/machine_flags.h"
#include "cli/output.h"
#include "workflow/commands.h"

namespace gpuready::cli {
namespace {

class SnapshotCommand final : public Subcommand {
public:
  std::string name() const override { return "snapshot"; }
  std::string help() const override {
    return tr("Print the facts about this machine and environment as JSON, to judge or compare elsewhere");
  }

  std::vector<Flag> flags() override {
    return join_flags(
        {m_machine.environment_flags(),
         m_machine.probe_flags(),
         {{"--redact", "", tr("Leave out the user's name, the host's name and the GPUs' serial ids"),
           &m_redact},
          {"--json", "", tr("Has no effect: a snapshot is always JSON"), &m_json}}});
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    const workflow::MachineOptions machine = TRY(m_machine.options(*this));
    return workflow::run_snapshot({machine, m_redact}, catalog).and_then(print_and_succeed);
  }

private:
  MachineFlags m_machine;
  bool m_redact = false;
  bool m_json = false;
};

}  // namespace

SubcommandPointer make_snapshot_command() {
  return std::make_unique<SnapshotCommand>();
}

}  // namespace gpuready::cli
