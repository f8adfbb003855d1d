#pragma once

#include <optional>
#include <vector>

#include "monitor/gpu_usage.h"

namespace gpuready::monitor {

struct MemoryGrowth {
  int steps = 0;  // 0 for a single climb
  double step_size = 0;
  double seconds = 0;
  double peak = 0;
};

enum class MemoryOutcome { ran_out, enough };

// Finds memory that rose in equal steps until the job ended, or in one climb until it ran out. `available` is
// the memory that was free before the job.
std::optional<MemoryGrowth> find_growth(const std::vector<UsagePoint>& history, double available,
                                        MemoryOutcome end);

}  // namespace gpuready::monitor
