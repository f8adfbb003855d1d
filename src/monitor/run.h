#pragma once

#include <functional>
#include <optional>
#include <string>

#include "catalog/catalog.h"
#include "monitor/live/live_options.h"
#include "monitor/preflight.h"

namespace gpuready::monitor {

struct RunOptions {
  JobRequest job;
  std::optional<std::string> page;  // where to write the HTML report
  std::vector<report::CauseId> ignored;
  // People get short reports, before and after the job. Programs get one complete report.
  bool is_for_people = true;
  // Prints on standard output. It is called in helper processes, where that leads to standard error.
  std::function<void(report::Report)> print;
  LiveOptions live;
};

// Checks, runs and observes the job. Returns its exit status, or ends this process by the job's signal.
Result<int> run_job(RunOptions options, const catalog::Catalog& catalog);

}  // namespace gpuready::monitor
