#pragma once

#include "cli/command.h"
#include "workflow/machine.h"

namespace gpuready::cli {

// The flags that say which machine to read, and which to judge for.
class MachineFlags {
public:
  std::vector<Flag> environment_flags();
  std::vector<Flag> probe_flags();
  std::vector<Flag> target_flags();

  Result<workflow::MachineOptions> options(Subcommand& command) const;

  // Does not look for a project.
  Result<probe::ProbeRequest> machine_request() const {
    return parse().and_then(workflow::make_probe_request);
  }
  // Includes the environment of the project in which `command` runs.
  Result<probe::ProbeRequest> probe_request(Subcommand& command) const;
  Result<snapshot::Target> target(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog) const {
    return workflow::choose_target(m_options, snapshot, catalog);
  }
  bool names_gpus() const { return m_options.names_gpus(); }

private:
  Result<workflow::MachineOptions> parse() const;

  workflow::MachineOptions m_options;
  std::optional<std::string> m_folder;
  std::optional<std::string> m_driver_timeout;
};

}  // namespace gpuready::cli
