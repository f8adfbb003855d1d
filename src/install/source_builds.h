#pragma once

#include "install/installation.h"

namespace gpuready::install {

// Makes uv compile the stack's extensions one at a time. All other packages except `deferred` must be
// installed. A cached wheel replaces a build, and each new wheel is cached. A failure is reported.
StepResult build_extensions(const InstallRequest& request, Strings deferred, report::Report& report);

}  // namespace gpuready::install
