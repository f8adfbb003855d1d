#pragma once

#include <cstdint>

#include "nvidia/api/nvml.h"
#include "util/message.h"

namespace gpuready::snapshot {

// Names the faults among NVML's reasons for lower clocks. Idling, set clocks and reaching the power limit
// under load are normal.
inline Strings throttling_faults(std::uint64_t reasons) {
  Strings faults;
  for (const auto& [bit, fault] : {std::pair(nvidia::nvml::k_hardware_slowdown, tr("hardware slowdown")),
                                   std::pair(nvidia::nvml::k_sw_thermal_slowdown, tr("too hot")),
                                   std::pair(nvidia::nvml::k_hw_thermal_slowdown, tr("far too hot")),
                                   std::pair(nvidia::nvml::k_power_brake, tr("the power supply's brake"))}) {
    if ((reasons & bit) != 0) {
      faults.emplace_back(fault);
    }
  }
  return faults;
}

}  // namespace gpuready::snapshot
