#pragma once

#include "install/uv.h"
#include "plan/needs.h"

namespace gpuready::install {

// Asks a package's build back end for its metadata. That runs its code, so it happens in a temporary copy of
// `tree`, the folder that holds the package, and with no password among the variables.
Result<project::BuiltMetadata> build_metadata(const std::string& folder, const std::string& tree,
                                              const project::Project& project,
                                              const std::optional<std::string>& interpreter, Uv uv,
                                              const catalog::StackKnowledge& stacks,
                                              const catalog::Catalog& catalog);

}  // namespace gpuready::install
