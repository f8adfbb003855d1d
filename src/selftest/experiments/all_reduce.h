#pragma once

#include "selftest/experiments/driver.h"

namespace gpuready::selftest {

// One NCCL rank, in a process of its own as in training.
struct RankOrders {
  Device device;
  KernelCode code;
  Strings nccl_paths;  // in order of preference
  std::size_t bytes = 0;
  int rank = 0;
  int size = 1;
  // In hexadecimal. Rank 0 has none: it makes one, and notes it under "id".
  std::string id;
};

// The trial's notes give the "library" and its "version"; or, when none loads, say why under "absent".
Experiment all_reduce_experiment(const RankOrders& orders, os::Seconds patience,
                                 os::VariableChanges variables);

}  // namespace gpuready::selftest
