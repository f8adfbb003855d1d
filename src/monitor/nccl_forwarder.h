#pragma once

#include "os/process.h"

namespace gpuready::monitor {

// NCCL prints warnings only with NCCL_DEBUG, and then on standard output, which belongs to the job. It cannot
// write to /dev/stderr, because it truncates the file that it opens. So it writes to a temporary folder,
// and a helper copies their lines to the job's standard error. The helper outlives this process, and removes
// the folder when the last of the job's processes has ended.
class NcclForwarder {
public:
  // Adds its settings to the job's `variables`. The user's own NCCL_DEBUG settings are left as they are.
  NcclForwarder(os::VariableChanges& variables, int job_errors);

  // Call it when the job has ended. The descriptor is closed once the warnings so far have been copied.
  int ask_to_flush();

private:
  void start(int errors);

  std::string m_folder;
  os::Descriptor m_control;
  os::Process m_helper;
};

}  // namespace gpuready::monitor
