#pragma once

#include <optional>
#include <string>
#include <vector>

#include "monitor/job/job_supervisor.h"
#include "monitor/usage.h"
#include "report/charts.h"
#include "report/report.h"

namespace gpuready::monitor {

// All that was measured of a job.
struct JobRecord {
  double start = 0;
  double end = 0;
  JobExit exit;
  std::vector<GpuUsage> gpus;
  // Why the GPUs were not measured, or not throughout.
  std::optional<std::string> unmeasured;
  std::optional<std::string> visible_devices;
  // Whether the kernel killed any process for want of memory meanwhile, if it says.
  std::optional<bool> kernel_killed;
};

// `explained` is what the job's output showed, root cause first.
report::Report summarize_job(const JobRecord& job, std::vector<report::Finding> explained);
// For a terminal; a page has the charts.
report::Section memory_sparklines(const JobRecord& job);
std::vector<report::Chart> job_charts(const JobRecord& job);

}  // namespace gpuready::monitor
