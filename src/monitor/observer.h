#pragma once

#include <vector>

#include "catalog/catalog.h"
#include "monitor/job_summary.h"
#include "monitor/live/job_watcher.h"
#include "monitor/nccl_log_reader.h"

namespace gpuready::monitor {

struct ObserverInputs {
  GpuSampler& sampler;
  JobOutputReader& output;
  NcclLogReader& nccl;   // the user's own NCCL_DEBUG_FILE
  int exit_socket = -1;  // the job's exit arrives here
  WatchSetup watch;
  // Asks the main process to wait a little longer for the summary.
  std::function<void()> ask_for_time;
};

struct Observation {
  JobRecord job;
  WatchResult watched;
  Strings last_lines;
};

// Reads a job's output and samples its GPUs and ranks until it ends, then explains the output.
Result<Observation> observe_job(const ObserverInputs& inputs, const catalog::Catalog& catalog);

}  // namespace gpuready::monitor
