#pragma once

#include <functional>

#include "setup/resolution.h"

namespace gpuready::setup {

struct PlanAttempt {
  SetupInputs inputs;
  ResolverOutcome outcome;
};

using TryPlan = std::function<Result<PlanAttempt>(const SetupOptions&)>;

// For a refused request: a command that differs from it only a little, and that `try_plan` has resolved.
std::optional<report::Fix> find_working_command(const SetupOptions& options, const PlanAttempt& refused,
                                                const TryPlan& try_plan);

}  // namespace gpuready::setup
