#pragma once

#include "setup/resolution.h"
#include "snapshot/snapshot.h"

namespace gpuready::setup {

// Imports each package that the project names in a process of its own, as a user's script would: its top
// level, the main names that a lazy top level hides, and what the project's code takes from it. Returns the
// modules that passed.
Strings check_imports(const SetupInputs& inputs, const Resolution& resolution,
                      const snapshot::Snapshot& snapshot, report::Report& report);

}  // namespace gpuready::setup
