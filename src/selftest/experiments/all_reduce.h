#pragma once

#include "selftest/experiments/cuda_context.h"

namespace gpuready::selftest {

// One NCCL rank, in a process of its own as in training.
struct NcclRankConfig {
  Device device;
  KernelCode code;
  Strings nccl_paths;  // in order of preference
  std::size_t bytes = 0;
  int rank = 0;
  int size = 1;
  // NCCL's unique id in hexadecimal. Empty for rank 0, which creates it and sends it as the note "id".
  std::string id;
};

// The note "version" is NCCL's version. If no library loads, the note "load_error" says why.
Experiment all_reduce_experiment(const NcclRankConfig& config, os::Seconds timeout,
                                 os::VariableChanges variables);

}  // namespace gpuready::selftest
