#pragma once

#include "jobs/job_files.h"

namespace gpuready::jobs {

// The Python environment that the script has chosen.
struct Activation {
  enum class Kind { none, folder, conda_name, project, container };

  Kind kind = Kind::none;
  Value name;
  std::optional<std::string> folder;  // if it was found on this machine
  Location location;
};

// False unless `path` is the activation script of a venv or of conda.
bool source_activation_script(const Value& path, const Location& location, State& state);
// `environment` is a name or a folder.
void activate_conda(const Value& environment, const Location& location, State& state);

// What the script has activated so far.
Activation active_environment(const State& state, const JobFiles& files);
// A program such as .venv/bin/python names its environment.
std::optional<Activation> environment_of_program(const Value& program, const Location& location,
                                                 const State& state, const JobFiles& files);

}  // namespace gpuready::jobs
