#pragma once

#include <optional>

#include "os/process.h"
#include "snapshot/gpu_facts.h"

namespace gpuready::probe {

// Asks NVML in a child process, since a sick GPU can hang or crash whoever calls the driver. Other work can
// go on until finish(). It must be started before any thread.
class NvmlProbe {
public:
  explicit NvmlProbe(os::Seconds deadline);
  snapshot::Nvml finish();

private:
  os::Seconds m_deadline;
  Result<os::Child> m_child;
};

}  // namespace gpuready::probe
