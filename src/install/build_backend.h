#pragma once

#include "install/uv.h"
#include "plan/needs.h"

namespace gpuready {

// Asks a package's build back end for its metadata. That runs its code, so it happens in a temporary copy of
// `tree`, the folder that holds the package, and with no password among the variables.
Result<BuiltMetadata> build_metadata(const std::string& folder, const std::string& tree,
                                     const Project& project, const std::optional<std::string>& interpreter,
                                     Uv uv, const StackKnowledge& stacks, const Catalog& catalog);

}  // namespace gpuready
