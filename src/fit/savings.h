#pragma once

#include "fit/estimate.h"

namespace gpuready::fit {

// Changes that together make a workload fit.
struct MemorySaving {
  Strings flags;
  Strings descriptions;  // a label for each change
  double needed = 0;
};

// 0 when not even one sequence fits.
std::int64_t largest_batch(Estimator& estimator, const Workload& workload, double capacity);

// The smallest sets of changes that fit, ordered by how little they change the job's result. `available_gpus`
// may be more than the workload uses.
std::vector<MemorySaving> find_savings(Estimator& estimator, const Workload& workload, double capacity,
                                       std::int64_t available_gpus);

// The same work on `gpus` GPUs, with the least memory on each. Nothing if it cannot be divided by that
// number.
std::optional<Workload> distribute_over(const Estimator& estimator, Workload workload, std::int64_t gpus);
Strings parallelism_flags(const Workload& workload);

}  // namespace gpuready::fit
