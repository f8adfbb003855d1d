#pragma once

#include "setup/inputs.h"

namespace gpuready::setup {

// Fills in the request's Pythons, and fixes one if --python, the folder's environment or .python-version
// asks.
Result<void> choose_pythons(const std::optional<std::string>& asked, SetupInputs& inputs);

// An installed Python for running a package's build code.
std::optional<std::string> python_for_builds(const std::optional<std::string>& asked,
                                             const std::string& folder);

}  // namespace gpuready::setup
