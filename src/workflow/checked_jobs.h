#pragma once

// Passes what job scripts set up (variables, environment, Python code) to the checks of the machine.

#include "jobs/jobs.h"
#include "workflow/machine.h"

namespace gpuready::workflow {

// Moves the job scripts and configs out of `paths`, which keeps the Python code.
Strings take_job_files(Strings& paths);
Result<jobs::JobCheck> read_job_files(const Strings& paths, const catalog::Catalog& catalog);

// Without those that the checks cannot tell apart. Never empty.
std::vector<jobs::JobEnvironment> distinct_environments(const jobs::JobCheck& check,
                                                        const catalog::Catalog& catalog);

// The machine as the job would see it. Other threads must not be running.
struct JobSnapshot {
  snapshot::Snapshot snapshot;
  CheckedProject project;
};
using TakeSnapshot = std::function<Result<snapshot::Snapshot>(const probe::ProbeRequest&)>;
Result<JobSnapshot> take_job_snapshot(MachineOptions options, const jobs::JobEnvironment& environment,
                                      const TakeSnapshot& take);

// Locates the findings about the script's variables, and sets aside those that only the job's nodes can
// decide.
void relate_to_script(report::Report& report, const snapshot::Snapshot& facts,
                      const jobs::JobEnvironment& environment, const MachineOptions& options);

}  // namespace gpuready::workflow
