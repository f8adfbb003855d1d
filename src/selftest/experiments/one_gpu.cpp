#include "selftest/experiments/one_gpu.h"

#include "os/this_process.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

struct GpuStep {
  std::string_view name;
  void (*run)(const GpuSession&);
};

// After 70 GiB has been freed, an H100 copies 14% slower, so the pattern test comes after the copies.
constexpr std::array<GpuStep, 7> k_gpu_steps{{{"vector-add", add_vectors},
                                              {"planted-word", find_planted_word},
                                              {"device-copy", copy_on_device},
                                              {"host-copy", copy_with_host},
                                              {"matmul", multiply_matrices},
                                              {"memory-pattern", test_memory},
                                              {"burn", burn}}};

}  // namespace

SensorReader::SensorReader(std::optional<int> nvml_index)
    : m_library(nvml_index ? nvml::Library::open() : std::nullopt) {
  if (m_library &&
      (m_library->call(nvml::k_init) != nvml::k_success ||
       m_library->call(nvml::k_device, static_cast<unsigned>(*nvml_index), &m_device) != nvml::k_success)) {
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
  const auto reasons = m_library->read<unsigned long long>(nvml::k_throttle_reasons, m_device);
  return {.celsius = number(nvml::k_temperature, nvml::TemperatureSensor::core),
          .watts = watts(nvml::k_power),
          .watts_limit = watts(nvml::k_power_limit),
          .default_watts_limit = watts(nvml::k_default_power_limit),
          .clock = number(nvml::k_clock, nvml::Clock::multiprocessor),
          .max_clock = number(nvml::k_max_clock, nvml::Clock::multiprocessor),
          .link_generation = number(nvml::k_link_generation),
          .max_link_generation = number(nvml::k_max_link_generation),
          .throttle_reasons = static_cast<std::int64_t>(reasons.value_or(0))};
}

std::optional<std::int64_t> SensorReader::uncorrected_errors() const {
  return m_library ? m_library->read<unsigned long long>(nvml::k_memory_errors, m_device,
                                                         nvml::MemoryError::uncorrected,
                                                         nvml::EccCounter::driver_load)
                   : std::nullopt;
}

GpuSession::GpuSession(const GpuTestConfig& test_config, const StepReporter& step_reporter)
    : config(test_config),
      reporter(step_reporter),
      // Set the CPU affinity before allocating, because memory comes from the current NUMA node.
      near_memory(!test_config.near_cpus || os::set_cpu_affinity(*test_config.near_cpus)),
      context(driver, test_config.device, test_config.code),
      sensors(test_config.nvml_index) {
  // NVML may be absent, and does not see into other containers.
  const auto [free, total] = context.memory();
  const std::size_t ordinary = std::max<std::size_t>(config.sizes.ordinary_use * k_mebibyte, total / 10);
  m_busy = config.device.busy || (total - free > ordinary && !config.device.integrated);
  if (m_busy) {
    reporter.note("busy", std::to_string(free));
  }
}

std::size_t GpuSession::memory_budget() const {
  // An integrated GPU shares main memory with all other processes.
  const std::size_t percent = m_busy || config.device.integrated ? 25 : 90;
  const std::size_t mebibytes = context.memory().first / 100 * percent / k_mebibyte;
  if (mebibytes == 0) {
    throw WorkerError(tr("almost no memory is free"), cu::k_out_of_memory);
  }
  return mebibytes * k_mebibyte;
}

std::size_t GpuSession::buffer_size(int mebibytes, std::size_t count) const {
  return std::min<std::size_t>(mebibytes * k_mebibyte, memory_budget() / count / 4096 * 4096);
}

std::function<void()> GpuSession::sensor_recorder(Reading& reading) const {
  return [this, &reading] {
    reading.sensors = sensors.read();
    reading.sensors.far_from_memory = !near_memory;
  };
}

Experiment gpu_experiment(const GpuTestConfig& config, os::Seconds timeout) {
  Strings names = mapped(k_gpu_steps, [](const GpuStep& step) { return std::string(step.name); });
  if (config.burn == os::Seconds::zero()) {
    std::erase(names, "burn");
  }
  const auto work = [config](const Strings& wanted, const StepReporter& reporter) {
    std::optional<GpuSession> session;
    reporter.step(k_start_step, [&] { session.emplace(config, reporter); });
    for (const GpuStep& step : k_gpu_steps) {
      if (has(wanted, step.name)) {
        reporter.step(std::string(step.name), [&] { step.run(*session); });
      }
    }
  };
  // Restart only twice: each hang costs a whole timeout.
  return {names, work, timeout, 2};
}

}  // namespace gpuready::selftest
