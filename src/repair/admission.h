// Whether an environment may be changed now.
#pragma once

#include "report/report.h"
#include "snapshot/environment_facts.h"

namespace gpuready::repair {

// An error for a system Python or a read-only one, with the command for an environment on top of it.
std::optional<report::Finding> find_protection(const snapshot::Python& python);

// A warning that names the processes on this machine that use the environment.
std::optional<report::Finding> find_users(const snapshot::Python& python);

}  // namespace gpuready::repair
