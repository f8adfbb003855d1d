#include "monitor/live/gpu_activity.h"

#include <cmath>

#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

constexpr double k_stale_reading_seconds = 10;
constexpr double k_computing_memory_utilization = 1;

}  // namespace

void GpuActivityTracker::Average::add(std::optional<double> value, double seconds, double fading_seconds) {
  if (value) {
    const double fading = std::exp(-seconds / fading_seconds);
    sum = sum * fading + *value * seconds;
    weight = weight * fading + seconds;
  }
}

void GpuActivityTracker::add(const GpuReading& reading, bool came_with_job) {
  Gpu& gpu = m_gpus[reading.index];
  const double seconds = std::min(reading.time - std::exchange(gpu.time, reading.time), 2.0);
  gpu.came_with_job = came_with_job;
  gpu.processes.assign(reading.processes().begin(), reading.processes().end());
  if (!came_with_job && gpu.processes.empty()) {
    return;
  }
  gpu.utilization.add(reading[Measure::utilization], seconds, 2);
  gpu.memory_utilization.add(reading[Measure::memory_utilization], seconds, 2);
  gpu.mean_utilization.add(reading[Measure::utilization], seconds, 8);
  if (reading[Measure::utilization] > 0) {
    gpu.fp32.add(reading[Measure::fp32_activity], seconds, 120);
    gpu.tensor.add(reading[Measure::tensor_activity], seconds, 120);
  }
}

std::optional<GpuActivity> GpuActivityTracker::activity(const std::vector<int>& pids, double now) const {
  GpuActivity total{.utilization = 100, .mean_utilization = 100};
  for (const auto& [index, gpu] : m_gpus) {
    const bool is_trusted = gpu.came_with_job;
    const bool is_ours =
        (is_trusted || !gpu.processes.empty()) && all(gpu.processes, [&](const GpuProcess& process) {
          return has(pids, static_cast<int>(process.id)) || (is_trusted && process.name.text().empty());
        });
    if (!is_ours || gpu.utilization.weight == 0 || now > gpu.time + k_stale_reading_seconds) {
      continue;
    }
    ++total.count;
    total.utilization = std::min(total.utilization, gpu.utilization.mean());
    total.mean_utilization = std::min(total.mean_utilization, gpu.mean_utilization.mean());
    total.is_computing |= gpu.memory_utilization.mean() >= k_computing_memory_utilization;
    total.fp32_activity = std::max(total.fp32_activity, gpu.fp32.mean());
    total.tensor_activity = std::max(total.tensor_activity, gpu.tensor.mean());
    total.activity_seconds = std::max(total.activity_seconds, gpu.tensor.weight);
  }
  return total.count > 0 ? std::optional(total) : std::nullopt;
}

}  // namespace gpuready::monitor
