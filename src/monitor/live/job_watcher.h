#pragma once

#include <memory>

#include "monitor/job/job_supervisor.h"
#include "monitor/live/gpu_activity.h"
#include "monitor/live/live_options.h"
#include "monitor/live/restarts.h"

namespace gpuready::monitor {

struct WatchSetup {
  LiveOptions options;
  Attempt attempt;
  std::vector<report::CauseId> ignored;
  int root = 0;            // the job's parent
  int memory_socket = -1;  // to that process
  double start = 0;
};

// What watching a job has added to the report on it.
struct WatchResult {
  // Its findings include those of the job's output.
  report::Report report;
  std::vector<report::Chart> charts;
  bool was_stopped = false;
  RestartDecision restart;
  Attempt next_attempt;
};

// Samples a running job's ranks in a thread of its own, tells the verdicts on standard error, and acts on
// them. That thread may block for ever, on a dead file server for example, so no caller waits for it without
// a timeout.
class JobWatcher {
public:
  JobWatcher(const WatchSetup& setup, const catalog::Catalog& catalog);

  // Takes whole lines, and returns them without those that the watcher itself has printed.
  std::string add_output(std::string text) const;
  void add_gpu_reading(const GpuReading& reading, bool came_with_job) const;
  // Call this as soon as the job's command has ended.
  void stop_judging() const;
  // Also deals with the ranks that are left. That may take long, so it calls `still_working` every second.
  WatchResult finish(const JobExit& exit, std::vector<report::Finding> explained,
                     const std::function<void()>& still_working) const;

private:
  struct Shared;
  class Loop;

  std::shared_ptr<Shared> m_shared;
};

}  // namespace gpuready::monitor
