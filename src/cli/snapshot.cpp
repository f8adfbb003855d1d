#include "catalog/redactor.h"
#include "cli/machine_flags.h"
#include "cli/output.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

class SnapshotCommand final : public Subcommand {
public:
  std::string name() const override { return "snapshot"; }
  std::string help() const override {
    return "Print the facts about this machine and environment as JSON, to judge or compare elsewhere";
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags = m_machine.environment_flags();
    append(flags, m_machine.probe_flags());
    flags.push_back(
        {"--redact", "", "Leave out the user's name, the host's name and the GPUs' serial ids", &m_redact});
    flags.push_back({"--json", "", "Has no effect: a snapshot is always JSON", &m_json});
    return flags;
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    return m_machine.probe_request(*this)
        .and_then([&](const probe::ProbeRequest& request) { return probe::take_snapshot(request, catalog); })
        .and_then([&](const snapshot::Snapshot& snapshot) {
          const snapshot::Snapshot shared =
              snapshot::without_secrets(snapshot, catalog::Redactor(catalog, {}));
          return print_output(snapshot::write_snapshot(m_redact ? snapshot::redacted(shared) : shared));
        })
        .map([] { return 0; });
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
