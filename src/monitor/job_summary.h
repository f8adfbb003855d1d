#pragma once

#include <optional>
#include <string>
#include <vector>

#include "monitor/gpu_usage.h"
#include "monitor/job/job_supervisor.h"
#include "report/charts.h"
#include "report/report.h"

namespace gpuready::monitor {

using report::Finding;
using report::Report;
using report::Severity;

// All that was measured of a job.
struct JobRecord {
  double start = 0;
  JobExit exit;
  bool was_stopped = false;  // by gpuready
  std::vector<GpuUsage> gpus;
  // Set if the GPUs were not measured during the whole job.
  std::optional<std::string> why_unmeasured;
  std::optional<std::string> visible_devices;
  // Whether the kernel's OOM killer ended any process during the job. Nothing if unknown.
  std::optional<bool> had_oom_kill;
};

// `explained` is what the job's output showed, root cause first.
Report summarize_job(const JobRecord& job, std::vector<Finding> explained);
// For a terminal; a page has the charts.
Strings memory_sparklines(const JobRecord& job);
std::vector<report::Chart> job_charts(const JobRecord& job);

}  // namespace gpuready::monitor
