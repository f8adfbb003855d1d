#include "selftest/experiments/sensors.h"

namespace gpuready::selftest {

SensorReader::SensorReader(std::optional<int> nvml_index)
    : m_library(nvml_index ? nvidia::nvml::Library::open() : std::nullopt) {
  if (m_library && (m_library->call(nvidia::nvml::k_init) != nvidia::nvml::k_success ||
                    m_library->call(nvidia::nvml::k_device, static_cast<unsigned>(*nvml_index), &m_device) !=
                        nvidia::nvml::k_success)) {
    m_library.reset();
  }
}

Sensors SensorReader::read() const {
  if (!m_library) {
    return {};
  }
  const auto number = [&](const auto& function, auto... arguments) -> std::optional<int> {
    return m_library->read<unsigned>(function, m_device, arguments...);
  };
  const auto watts = [&](const auto& function) {
    const auto milliwatts = number(function);
    return milliwatts ? std::optional(*milliwatts / 1000) : std::nullopt;
  };
  const auto reasons = m_library->read<unsigned long long>(nvidia::nvml::k_throttle_reasons, m_device);
  return {.celsius = number(nvidia::nvml::k_temperature, nvidia::nvml::TemperatureSensor::core),
          .watts = watts(nvidia::nvml::k_power),
          .watts_limit = watts(nvidia::nvml::k_power_limit),
          .default_watts_limit = watts(nvidia::nvml::k_default_power_limit),
          .clock = number(nvidia::nvml::k_clock, nvidia::nvml::Clock::multiprocessor),
          .max_clock = number(nvidia::nvml::k_max_clock, nvidia::nvml::Clock::multiprocessor),
          .link_generation = number(nvidia::nvml::k_link_generation),
          .max_link_generation = number(nvidia::nvml::k_max_link_generation),
          .throttle_reasons = static_cast<std::int64_t>(reasons.value_or(0))};
}

std::optional<std::int64_t> SensorReader::uncorrected_errors() const {
  return m_library ? m_library->read<unsigned long long>(nvidia::nvml::k_memory_errors, m_device,
                                                         nvidia::nvml::MemoryError::uncorrected,
                                                         nvidia::nvml::EccCounter::driver_load)
                   : std::nullopt;
}

}  // namespace gpuready::selftest
