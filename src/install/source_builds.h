#pragma once

#include "install/installation.h"

namespace gpuready::install {

// Gives NVIDIA's Python packages the layout of a toolkit, for CUDA_HOME.
Result<void> assemble_toolkit(const InstallOrder& order);

// Has uv compile the stack's extensions one by one, into an environment that has all else but `later`. A kept
// wheel spares a build, and a new one is kept. After a failure the report explains the log, and the result is
// false.
Result<bool> build_extensions(const InstallOrder& order, const Strings& later, report::Report& report);

}  // namespace gpuready::install
