#pragma once

#include <functional>

#include "setup/resolver.h"

namespace gpuready::setup {

struct PlanAttempt {
  SetupInputs inputs;
  ResolverOutcome outcome;
};

// For a request that was refused: a command that differs from it as little as could be found, and that
// `try_plan` has resolved. It loosens the pins that the refusal is about, and leaves a package out only if
// nothing else helps.
std::optional<report::Fix> find_working_command(
    const SetupOptions& options, const PlanAttempt& refused,
    const std::function<Result<PlanAttempt>(const SetupOptions&)>& try_plan);

}  // namespace gpuready::setup
