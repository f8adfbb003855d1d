#pragma once

#include <sys/types.h>

#include <chrono>
#include <system_error>
#include <vector>

#include "util/text.h"

namespace gpuready::os {

// What Child, Worker, Helper and JobSupervisor have in common.

// As exec wants them. They point into `strings`.
std::vector<char*> pointers_to(Strings& strings);
// Replaces this process with a program. Returns only if that fails, with the reason.
std::error_code become(Strings words);
// Called after fork: this process is killed when `parent` ends, or exits now if that has happened.
void end_with(pid_t parent);
void forbid_core_files();
// Waits for a killed child, but not for ever: one that is stuck inside the driver cannot die.
void reap_within(pid_t child, std::chrono::milliseconds patience);

}  // namespace gpuready::os
