#pragma once

#include <set>
#include <vector>

#include "monitor/gpu_sampler.h"

namespace gpuready::monitor {

struct UsagePoint {
  double time = 0;    // since the job's start
  double memory = 0;  // the job's own, at its highest in this span
  double utilization = 0;
  double power = 0;
  double temperature = 0;
  double samples = 1;  // how many were merged into this point
};

// A job's whole history in a bounded number of points. At the bound, the time that each covers is doubled.
class UsageHistory {
public:
  void add(const UsagePoint& point);
  const std::vector<UsagePoint>& points() const { return m_points; }
  // At most `count` points, evenly spaced in time.
  std::vector<UsagePoint> downsampled(std::size_t count) const;

private:
  std::vector<UsagePoint> m_points;
  double m_span = 0.01;
};

// What one GPU did during a job. The job's share is whatever was not there before it started.
struct GpuUsage {
  GpuUsage(const GpuReading& before, double job_start);
  void add(const GpuReading& reading);

  // Whether the driver gives any figure that would show the job's use.
  bool is_measurable() const;

  GpuReading baseline;
  GpuReading latest;
  double start = 0;
  UsageHistory history;

  bool used = false;
  bool used_by_descendant = false;
  double peak_memory = 0;
  double peak_utilization = 0;
  // Sums over time, in seconds and joules.
  double seconds = 0;
  double busy_seconds = 0;
  double energy = 0;
  double power_capped_seconds = 0;
  double throttled_seconds = 0;
  double longest_gap = 0;

private:
  // Also sets `used` and `used_by_descendant`.
  double attribute_memory(const GpuReading& reading);

  std::set<unsigned> m_earlier_processes;
};

}  // namespace gpuready::monitor
