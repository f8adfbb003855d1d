#pragma once

#include "setup/inputs.h"
#include "snapshot/snapshot.h"
#include "system/host.h"

// This machine as the place where things are compiled.
namespace gpuready {

// Fills the request's host. What an earlier setup saved stands in for what this shell lacks.
void survey_build_host(SetupInputs& inputs, const Snapshot& machine, const MachineFiles& files,
                       const Catalog& catalog);

// Judges the compiler, toolkit, headers and disk that the stack's builds would use, with its shell settings
// applied.
void judge_build_host(const SetupInputs& inputs, const Stack& stack, const PlanProblem& problem,
                      const Snapshot& machine, const MachineFiles& files, Severity severity, Report& report);

}  // namespace gpuready
