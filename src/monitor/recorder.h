#pragma once

#include "monitor/job_summary.h"

namespace gpuready::monitor {

// What the supervising process tells the observer, once.
struct JobEnding {
  JobExit exit;
  double time = 0;
};

// Takes the sampler's readings until a JobEnding arrives on `ending`. Its pipe holds only two samples of
// eight GPUs, and sampling stops while it is full, so this needs a thread that does nothing else.
Result<JobRecord> record_job(GpuSampler& sampler, int ending, double start);

}  // namespace gpuready::monitor
