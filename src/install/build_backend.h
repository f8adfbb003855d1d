#pragma once

#include "install/uv.h"
#include "plan/problem.h"

namespace gpuready::install {

// Asks the build backend of the package in `folder` for its metadata. This runs the package's code, so it
// happens in a temporary copy of `tree`, which contains `folder`, and with no password variables.
Result<project::BuiltMetadata> build_metadata(const std::string& folder, const std::string& tree,
                                              const project::Project& project,
                                              const std::optional<std::string>& interpreter, Uv uv,
                                              const catalog::StackKnowledge& stacks,
                                              const catalog::Catalog& catalog);

}  // namespace gpuready::install
