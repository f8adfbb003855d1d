#pragma once

#include "os/host.h"
#include "setup/inputs.h"
#include "snapshot/snapshot.h"

// This machine as the place where things are compiled.
namespace gpuready::setup {

// Fills the request's host. What an earlier setup saved stands in for what this shell lacks.
void survey_build_host(SetupInputs& inputs, const snapshot::Snapshot& machine, const os::MachineFiles& files,
                       const catalog::Catalog& catalog);

// Judges the compiler, toolkit, headers and disk that the stack's builds would use, with its shell settings
// applied.
void judge_build_host(const SetupInputs& inputs, const plan::Stack& stack, const plan::PlanProblem& problem,
                      const snapshot::Snapshot& machine, const os::MachineFiles& files,
                      report::Severity severity, report::Report& report);

}  // namespace gpuready::setup
