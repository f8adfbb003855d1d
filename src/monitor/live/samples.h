#pragma once

#include <memory>

#include "monitor/live/activity.h"

namespace gpuready::monitor {

// A process's main thread at one moment.
struct ProcessSample {
  int pid = 0;
  RunState state = RunState::running;
  bool has_run = true;  // since the last sample, or the kernel does not say
  std::shared_ptr<const Activity> activity;
  std::string kernel_wait;
  std::string why_unread;
};

// Totals since a rank started.
struct Counters {
  // Of its main thread.
  double own_cpu_seconds = 0;
  double own_queued_seconds = 0;
  double page_faults = 0;
  // Of all its threads and descendants.
  double cpu_seconds = 0;
  double bytes = 0;
  // Of the main threads of it and its descendants.
  double running_seconds = 0;
  double queued_seconds = 0;
  int processes = 0;
};

struct RankSample {
  int rank = 0;
  // False for a Python process that no launcher started, which may be just one command of a script.
  bool is_launched = false;
  bool uses_cuda = false;
  ProcessSample process;
  // Its Python descendants, while it waits for them.
  std::vector<ProcessSample> workers;
  std::optional<Counters> counters;
};

struct JobSample {
  double time = 0;
  std::vector<RankSample> ranks;
  std::optional<int> world_size;
  std::optional<int> local_size;
  double allowed_cpus = 0;
  double machine_cpus = 0;
};

}  // namespace gpuready::monitor
