#include "monitor/inspect.h"

#include "cli/flag_values.h"
#include "cli/output.h"

namespace gpuready::cli {
namespace {

class InspectCommand final : public Subcommand {
public:
  std::string name() const override { return "inspect"; }
  std::string help() const override {
    return tr("Say what a running job is doing, and why it is stuck or slow");
  }

  std::vector<Flag> flags() override {
    return join_flags(
        {{{"pid", "PID", tr("Any process of the job (default: your only job on this machine)"), &m_pid},
          {"--hang-after", "TIME", tr("How long the job must stand still to count as hung (default 10s)"),
           &m_hang_after},
          {"--stacks", "", tr("Only print each rank's Python stack, at once"), &m_stacks}},
         m_output.flags()});
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    FlagValues values;
    const auto pid = values.whole("PID", m_pid, 1 << 22);
    const monitor::InspectOptions options{pid ? std::optional<int>(*pid) : std::nullopt,
                                          values.duration("--hang-after", m_hang_after), m_stacks};
    TRY(values.result());
    return m_output.run_and_print(catalog, [&] { return monitor::inspect_job(options, catalog); });
  }

private:
  FlagValues::Text m_pid;
  FlagValues::Text m_hang_after;
  bool m_stacks = false;
  Output m_output;
};

}  // namespace

SubcommandPointer make_inspect_command() {
  return std::make_unique<InspectCommand>();
}

}  // namespace gpuready::cli
