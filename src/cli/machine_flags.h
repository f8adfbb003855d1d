#pragma once

#include "cli/checked_project.h"
#include "cli/command.h"
#include "probe/probe.h"
#include "snapshot/target.h"

namespace gpuready::cli {

// The flags that say which machine to look at, and which to judge for.
class MachineFlags {
public:
  std::vector<Flag> environment_flags();
  std::vector<Flag> probe_flags();
  std::vector<Flag> target_flags();

  // What the flags alone say.
  Result<probe::ProbeRequest> machine_request() const;
  // The same, with the environment of the project that `command` is run in.
  Result<probe::ProbeRequest> probe_request(Subcommand& command);
  // Empty before probe_request().
  const CheckedProject& project() const { return m_project; }
  // The flags replace their parts of the `saved` target, if there is one, and else of the snapshot's machine.
  Result<snapshot::Target> target(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog,
                                  const std::optional<snapshot::TargetFlags>& saved = std::nullopt) const;
  bool names_project() const { return m_folder.has_value(); }
  // Whether the flags leave nothing to be learnt from this machine's driver.
  bool names_gpus() const { return !m_target.gpus.empty() || m_target_snapshot; }

private:
  std::optional<std::string> m_root;
  std::optional<std::string> m_driver_timeout;
  snapshot::TargetFlags m_target;
  std::optional<std::string> m_target_snapshot;
  std::optional<std::string> m_python;
  std::optional<std::string> m_folder;
  CheckedProject m_project;
  Strings m_projects;
  bool m_no_cache = false;
};

// The error names the file.
Result<snapshot::Snapshot> load_snapshot(const std::string& path);

}  // namespace gpuready::cli
