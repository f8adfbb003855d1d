#pragma once

#include "setup/inputs.h"

namespace gpuready::setup {

// Lists the installed Pythons in the request. Fixes one if --python, the user's own .venv or .python-version
// decides it, in that order.
Result<void> choose_pythons(const std::optional<std::string>& asked, SetupInputs& inputs);

// An installed Python for running a package's build code.
std::optional<std::string> python_for_builds(const std::optional<std::string>& asked,
                                             const std::string& folder);

}  // namespace gpuready::setup
