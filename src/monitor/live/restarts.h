#pragma once

#include "monitor/live/training_log.h"

namespace gpuready::monitor {

// What one attempt at the job hands to the next. It is sent between processes as raw bytes.
struct Attempt {
  int number = 0;  // of restarts so far
  TrainingPosition furthest;
};

// Whether an attempt got further than those before it. If the job prints no steps, a checkpoint or a long
// time of training counts.
bool made_progress(const Attempt& attempt, std::optional<TrainingPosition> position, bool has_saved,
                   double training_seconds);

struct RestartDecision {
  bool restarts = false;
  std::string message;
};

// `endings` are those of all nodes, so that each comes to the same decision.
RestartDecision decide_restart(const std::vector<Ending>& endings, const Attempt& attempt, int allowed);

}  // namespace gpuready::monitor
