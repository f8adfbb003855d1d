#include "cli/planning.h"
#include "os/process.h"

namespace gpuready::cli {
namespace {

class PlanCommand final : public PlanningCommand {
public:
  std::string name() const override { return "plan"; }
  std::string help() const override { return tr("Say what setup would install, and why; changes nothing"); }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags = PlanningCommand::flags();
    flags.push_back(
        {"--offline", "", tr("Use no network: plan from what gpuready already knows"), &m_offline});
    return flags;
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    m_options.mode = m_offline ? setup::SetupMode::offline : setup::SetupMode::online;
    const setup::MachineOptions machine = TRY(prepare(catalog));
    auto report = setup::run_plan(m_options, machine, catalog);
    if (os::interruption() != 0) {
      return 128 + os::interruption();
    }
    return report.and_then([&](report::Report& found) { return m_output.print(std::move(found), catalog); });
  }

private:
  bool m_offline = false;
};

}  // namespace

SubcommandPointer make_plan_command() {
  return std::make_unique<PlanCommand>();
}

}  // namespace gpuready::cli
