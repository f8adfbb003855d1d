#include "monitor/gpu_usage.h"

#include <algorithm>
#include <cmath>

namespace gpuready::monitor {
namespace {

constexpr std::size_t k_max_points = 4096;
// Less than the smallest CUDA context, and more than the driver's own bookkeeping.
constexpr double k_min_job_memory = 48 << 20;

void add_or_merge(std::vector<UsagePoint>& points, const UsagePoint& point, double span) {
  if (points.empty() || std::floor(point.time / span) != std::floor(points.back().time / span)) {
    points.push_back(point);
    return;
  }
  UsagePoint& last = points.back();
  const double share = point.samples / (last.samples + point.samples);
  last.memory = std::max(last.memory, point.memory);
  last.temperature = std::max(last.temperature, point.temperature);
  last.utilization += (point.utilization - last.utilization) * share;
  last.power += (point.power - last.power) * share;
  last.samples += point.samples;
}

std::vector<UsagePoint> merged_by_span(const std::vector<UsagePoint>& points, double span) {
  std::vector<UsagePoint> merged;
  for (const UsagePoint& point : points) {
    add_or_merge(merged, point, span);
  }
  return merged;
}

}  // namespace

void UsageHistory::add(const UsagePoint& point) {
  add_or_merge(m_points, point, m_span);
  while (m_points.size() > k_max_points) {
    m_span *= 2;
    m_points = merged_by_span(m_points, m_span);
  }
}

std::vector<UsagePoint> UsageHistory::downsampled(std::size_t count) const {
  return m_points.size() <= count
             ? m_points
             : merged_by_span(m_points, m_points.back().time / static_cast<double>(count - 1));
}

GpuUsage::GpuUsage(const GpuReading& before, double job_start)
    : baseline(before), latest(before), start(job_start) {
  for (const GpuProcess& process : before.processes()) {
    m_earlier_processes.insert(process.id);
  }
}

double GpuUsage::attribute_memory(const GpuReading& reading) {
  double own = 0;
  double others_growth = 0;
  for (const GpuProcess& process : baseline.processes()) {
    others_growth -= process.memory.value_or(0);
  }
  for (const GpuProcess& process : reading.processes()) {
    const bool descendant = process.relation == GpuProcess::Relation::descendant;
    // A daemon may start the job's processes, so every new process counts as the job's.
    const bool ours = descendant || (process.relation != GpuProcess::Relation::older &&
                                     !m_earlier_processes.contains(process.id));
    (ours ? own : others_growth) += process.memory.value_or(0);
    used = used || ours;
    used_by_descendant = used_by_descendant || descendant;
  }
  // In a container the driver may list no processes. Use the rise in memory then, unless the CPU shares it.
  const double rise =
      reading[Measure::memory_used].value_or(0) - baseline[Measure::memory_used].value_or(0) - others_growth;
  return own > 0 || reading.is_unified || rise < k_min_job_memory ? own : rise;
}

void GpuUsage::add(const GpuReading& reading) {
  const double elapsed = reading.time - std::max(latest.time, start);
  const UsagePoint point{reading.time - start, attribute_memory(reading),
                         reading[Measure::utilization].value_or(0), reading[Measure::power].value_or(0),
                         reading[Measure::temperature].value_or(0)};
  const bool was_quiet = baseline[Measure::utilization].value_or(0) < 1 && reading.processes().empty();
  used = used || point.memory > 0 || (was_quiet && point.utilization >= 10);
  peak_memory = std::max(peak_memory, point.memory);
  peak_utilization = std::max(peak_utilization, point.utilization);
  seconds += elapsed;
  busy_seconds += elapsed * point.utilization / 100;
  energy += elapsed * point.power;
  power_capped_seconds += reading.is_power_capped() ? elapsed : 0;
  throttled_seconds += reading.is_throttled() ? elapsed : 0;
  longest_gap = std::max(longest_gap, elapsed);
  history.add(point);
  latest = reading;
}

bool GpuUsage::is_measurable() const {
  return latest[Measure::processes] || (latest[Measure::memory_used] && !latest.is_unified);
}

}  // namespace gpuready::monitor
