#pragma once

#include <chrono>

namespace gpuready::os {

using Seconds = std::chrono::duration<double>;

// Seconds on the monotonic clock, which all processes share.
inline double steady_seconds() {
  return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace gpuready::os
