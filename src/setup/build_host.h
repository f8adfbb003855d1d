#pragma once

#include "os/machine_files.h"
#include "setup/resolution.h"
#include "snapshot/snapshot.h"

// This machine as the place where extensions are compiled.
namespace gpuready::setup {

// Fills in the request's host. What this shell lacks is taken from the settings that an earlier run saved.
void probe_build_host(SetupInputs& inputs, const snapshot::Snapshot& machine, const os::MachineFiles& files,
                      const catalog::Catalog& catalog);

// Checks the compiler, toolkit, headers and disk that the planned builds would use.
report::Report check_build_host(const SetupInputs& inputs, const Resolution& resolution,
                                const snapshot::Snapshot& machine, const os::MachineFiles& files,
                                report::Severity severity);

}  // namespace gpuready::setup
