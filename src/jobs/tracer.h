#pragma once

// Follows a script through srun, shells, containers and other wrappers, down to the Python programs that it
// starts. tracer_walk.h has the walk, and launches.cpp what is recorded at its end.

#include "jobs/job.h"
#include "jobs/job_files.h"
#include "jobs/scheduler_variables.h"

namespace gpuready::jobs {

struct TraceInput {
  const Knowledge& knowledge;
  const FileSystem& system;
  const VariableTable& variables;
};

// The script's own job, and then those that it submits.
std::vector<Job> trace_script(const std::string& path, const std::string& bytes, const TraceInput& input);
// For a command that is about to run here.
std::vector<Job> trace_command(const Strings& command, const TraceInput& input);

// Reads the script and the configs that the launch names.
void add_launch_files(Launch& launch, const JobFiles& files);

}  // namespace gpuready::jobs
