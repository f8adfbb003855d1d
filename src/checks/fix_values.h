#pragma once

#include <string>

#include "checks/checks.h"

namespace gpuready::checks {

// The flags of this container and scheduler: {container_gpu_flag}, {job_gpu_flag} and the like.
report::FixValues surroundings_values(const CheckInput& input);

// For removing a variable or an NCCL setting: {unset} if the shell has it, and {place} if it is known.
report::FixValues setting_values(const snapshot::Snapshot& snapshot, const std::string& name);

// `value` without the entries in `folders`, for a colon-separated variable.
std::string path_without(std::string_view value, const Strings& folders);

}  // namespace gpuready::checks
