#pragma once

#include "probe/probe.h"
#include "setup/resolution.h"

namespace gpuready::setup {

// Confirms that the planned torch is the installed one, runs the checks, and imports what was asked for.
// It applies the project's shell settings to this process first. It also updates the plan to the installed
// versions, which can be older than planned if the project had a lock file.
Result<void> verify_installation(const SetupInputs& inputs, Resolution& resolution,
                                 const probe::ProbeRequest& probe, const std::string& activation_command,
                                 report::Report& report);

}  // namespace gpuready::setup
