#pragma once

#include "install/environment_sync.h"
#include "setup/resolution.h"

namespace gpuready {

EnvironmentSync environment_sync(const Job& job, const Stack& stack, const Uv& uv);

}  // namespace gpuready
