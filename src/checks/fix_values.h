#pragma once

#include <string>

#include "checks/checks.h"

// Values for the fixes that change how a job is started: its flags and its variables.
namespace gpuready::checks {

// The flags of this container and scheduler: {container_gpu_flag}, {job_gpu_flag} and the like.
report::FixValues launch_flag_values(const CheckInput& input);

// For removing a variable or an NCCL setting: {unset} if the shell has it, and {place} if it is known.
report::FixValues setting_values(const snapshot::Snapshot& snapshot, const std::string& name);

}  // namespace gpuready::checks
