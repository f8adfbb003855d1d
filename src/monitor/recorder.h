#pragma once

#include "monitor/job_summary.h"

namespace gpuready::monitor {

// Collects the sampler's readings until a JobExit arrives on `exit_socket`. The sampler's pipe holds only two
// samples of eight GPUs, and sampling stops while it is full, so this needs a thread of its own.
Result<JobRecord> record_job(GpuSampler& sampler, int exit_socket, double start);

}  // namespace gpuready::monitor
