#pragma once

#include <optional>
#include <vector>

#include "monitor/usage.h"

namespace gpuready::monitor {

struct MemoryGrowth {
  int steps = 0;  // 0 for a single climb
  double step_size = 0;
  double seconds = 0;
  double peak = 0;
};

enum class MemoryEnd { ran_out, sufficed };

// Memory that rose in equal steps to the job's end, or in one climb until it ran out.
std::optional<MemoryGrowth> find_growth(const std::vector<UsagePoint>& history, double available,
                                        MemoryEnd end);

}  // namespace gpuready::monitor
