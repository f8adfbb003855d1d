#pragma once

#include "plan/stack.h"

namespace gpuready::plan {

// For a request that no stack meets: the constraints that collide, and the single changes that would help.
report::Finding explain_refusal(const PlanProblem& problem);

// The stack that suits if the conditions on torch and its companions are dropped, and is nearest to them.
std::optional<Stack> nearest_stack(const PlanProblem& problem);

// Refuses packages that no stack can help: they do not run on the target's GPUs, or exclude each other.
// Returns whether any was refused.
bool refuse_packages(const PlanProblem& problem, report::Report& report);

// What stands in a stack's way, as a clause: "needs driver 580 or newer, and the driver is 570.86.15".
std::string describe_obstacle(Obstacle obstacle, const Stack& stack, const PlanProblem& problem);

}  // namespace gpuready::plan
