#pragma once

#include "os/process.h"
#include "snapshot/gpu_facts.h"

namespace gpuready::probe {

// Queries NVML in a child process, because a faulty GPU can hang or crash the caller of the driver. The
// parent can do other work until finish(). It forks, so construct it before any thread is started.
class NvmlProbe {
public:
  explicit NvmlProbe(os::Seconds deadline);
  snapshot::Nvml finish();

private:
  os::Seconds m_deadline;
  Result<os::Process> m_child;
};

}  // namespace gpuready::probe
