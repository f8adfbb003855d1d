#pragma once

#include "nvidia/nvml.h"
#include "selftest/readings.h"

namespace gpuready::selftest {

// Reads one GPU's sensors through NVML. Without NVML, every reading is absent.
class SensorReader {
public:
  explicit SensorReader(std::optional<int> nvml_index);

  Sensors read() const;
  std::optional<std::int64_t> uncorrected_errors() const;

private:
  std::optional<nvidia::nvml::Library> m_library;
  nvidia::nvml::Device m_device = nullptr;
};

}  // namespace gpuready::selftest
