#pragma once

#include "monitor/live/job_state.h"
#include "report/report.h"

namespace gpuready::monitor {

struct Stall {
  report::Finding finding;  // job-hung or job-waiting
  double seconds = 0;
  // Whether the same command may get past it another time.
  bool is_transient = false;

  bool is_hang() const { return finding.severity == report::Severity::error; }
};

// Why the job has stood still for at least `hang_after` seconds. Nothing if it has not, or if it is too early
// to tell a busy rank from a stuck one.
std::optional<Stall> judge_stall(const JobState& job, double hang_after);

}  // namespace gpuready::monitor
