#pragma once

#include "os/helper.h"
#include "os/process.h"

namespace gpuready::monitor {

// NCCL says why it fails only when asked to, and then on standard output, which is the job's own. It cannot
// be pointed at /dev/stderr, because it truncates what it opens. So it writes to files in a temporary folder,
// and a process copies their lines to the job's standard error. That process outlives this one, and removes
// the folder when the last of the job's processes has ended.
class NcclForwarder {
public:
  // Adds its settings to the job's `variables`. The user's own NCCL_DEBUG settings are left as they are.
  NcclForwarder(os::VariableChanges& variables, int job_errors);

  // Call it when the job has ended. The descriptor is closed once the warnings so far have been passed on.
  int ask_to_flush();

private:
  void start(int errors);

  std::string m_folder;
  os::Descriptor m_control;
  os::Helper m_helper;
};

}  // namespace gpuready::monitor
