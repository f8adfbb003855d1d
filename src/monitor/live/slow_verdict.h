#pragma once

#include "monitor/live/job_state.h"
#include "report/report.h"

namespace gpuready::monitor {

// Why the job is slow, by profiles of at least `least_seconds` of training.
std::vector<report::Finding> judge_slowness(const JobState& job, double least_seconds);

}  // namespace gpuready::monitor
