#pragma once

#include "cli/machine_flags.h"
#include "cli/output.h"
#include "setup/workflow.h"

namespace gpuready::cli {

// The flags that `plan` and `setup` share.
class PlanningCommand : public Subcommand {
public:
  std::vector<Flag> flags() override;

protected:
  // Validates the flags, and completes the options.
  Result<setup::MachineOptions> prepare(const catalog::Catalog& catalog);

  setup::SetupOptions m_options;
  MachineFlags m_machine;
  Output m_output;
};

}  // namespace gpuready::cli
