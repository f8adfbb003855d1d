#pragma once

#include "fit/estimate.h"

namespace gpuready::fit {

// Changes that together make a workload fit.
struct MemorySaving {
  Strings flags;
  Strings descriptions;
  double needed = 0;
};

// 0 when not even one sequence fits.
std::int64_t largest_batch(Estimator& estimator, const Workload& workload, double capacity);

// The smallest sets of changes that fit, those that alter the result least coming first. `gpus_at_hand` may
// be more than the workload uses.
std::vector<MemorySaving> find_savings(Estimator& estimator, const Workload& workload, double capacity,
                                       std::int64_t gpus_at_hand);

// The same work spread over `gpus` so that each holds least, if it can be.
std::optional<Workload> spread_over(const Estimator& estimator, Workload workload, std::int64_t gpus);
// The flags that ask for a workload's way of using its GPUs.
Strings spreading_flags(const Workload& workload);

}  // namespace gpuready::fit
