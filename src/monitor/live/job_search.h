#pragma once

#include "monitor/live/knowledge.h"
#include "monitor/live/published_state.h"

namespace gpuready::monitor {

struct FoundJob {
  // The launcher, or the only process.
  int root = 0;
  // Its MASTER_PORT, if the root may have started other jobs too.
  std::string port;
  std::optional<RunningRun> run;
  // A process by which the user can name it.
  int named = root;
};

// The job that `pid` belongs to or has started. Without `pid`, this user's job, if there is exactly one.
Result<FoundJob> find_job(std::optional<int> pid, const LiveKnowledge& knowledge);

}  // namespace gpuready::monitor
