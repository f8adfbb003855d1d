#pragma once

#include "probe/probe.h"
#include "setup/resolver.h"

namespace gpuready::setup {

// Confirms that the planned torch is the installed one, runs the checks, and imports what was asked for.
// All of that happens with the project's shell settings applied to this process.
// The plan's versions become the installed ones, which an existing lock file may have held back.
Result<void> verify_installation(const SetupInputs& inputs, Resolution& resolution,
                                 const probe::ProbeRequest& probe, const std::string& how_to_use,
                                 report::Report& report);

}  // namespace gpuready::setup
