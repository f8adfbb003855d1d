#include "selftest/experiments/one_gpu.h"

#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

struct GpuStep {
  std::string_view name;
  void (*run)(const GpuBench&);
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

GpuBench::GpuBench(const GpuOrders& given, const Reporter& given_reporter)
    : orders(given),
      reporter(given_reporter),
      // Before anything is allocated: memory comes from the node on which a process runs.
      near_memory(!given.near_cpus || os::move_to_cpus(*given.near_cpus)),
      context(driver, given.device, given.code),
      sensors(given.nvml_index) {
  // NVML may be absent, and does not see into other containers.
  const auto [free, total] = context.memory();
  const std::size_t ordinary = std::max<std::size_t>(orders.sizes.ordinary_use * k_mebibyte, total / 10);
  m_busy = orders.device.busy || (total - free > ordinary && !orders.device.integrated);
  if (m_busy) {
    reporter.note("busy", std::to_string(free));
  }
}

std::size_t GpuBench::allowance() const {
  // What an integrated GPU takes, the rest of the machine loses.
  const std::size_t percent = m_busy || orders.device.integrated ? 25 : 90;
  const std::size_t mebibytes = context.memory().first / 100 * percent / k_mebibyte;
  if (mebibytes == 0) {
    throw Failure("next to no memory is free", nvidia::cu::k_out_of_memory);
  }
  return mebibytes * k_mebibyte;
}

std::size_t GpuBench::share_of_allowance(int mebibytes, std::size_t count) const {
  return std::min<std::size_t>(mebibytes * k_mebibyte, allowance() / count / 4096 * 4096);
}

std::function<void()> GpuBench::sense_into(Reading& reading) const {
  return [this, &reading] {
    reading.sensors = sensors.read();
    reading.sensors.far_from_memory = !near_memory;
  };
}

Experiment gpu_experiment(const GpuOrders& orders, os::Seconds patience) {
  Strings names = mapped(k_gpu_steps, [](const GpuStep& step) { return std::string(step.name); });
  if (orders.burn == os::Seconds::zero()) {
    std::erase(names, "burn");
  }
  const auto work = [orders](const Strings& wanted, const Reporter& reporter) {
    std::optional<GpuBench> bench;
    reporter.step(k_start, [&] { bench.emplace(orders, reporter); });
    for (const GpuStep& step : k_gpu_steps) {
      if (has(wanted, step.name)) {
        reporter.step(std::string(step.name), [&] { step.run(*bench); });
      }
    }
  };
  // A GPU that has hung three times will hang again, and each time costs the whole deadline.
  return {names, work, patience, 2};
}

}  // namespace gpuready::selftest
