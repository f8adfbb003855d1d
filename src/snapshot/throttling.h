#pragma once

#include <cstdint>

#include "nvidia/api/nvml.h"
#include "util/text.h"

namespace gpuready::snapshot {

// Those of NVML's reasons for lower clocks that are faults. Idling, set clocks and reaching the power limit
// under load are all normal.
inline Strings throttling_faults(std::uint64_t reasons) {
  Strings faults;
  for (const auto& [bit, fault] :
       {std::pair(nvidia::nvml::k_hardware_slowdown, "hardware slowdown"),
        std::pair(nvidia::nvml::k_too_hot, "too hot"), std::pair(nvidia::nvml::k_far_too_hot, "far too hot"),
        std::pair(nvidia::nvml::k_power_brake, "the power supply's brake")}) {
    if ((reasons & bit) != 0) {
      faults.emplace_back(fault);
    }
  }
  return faults;
}

}  // namespace gpuready::snapshot
