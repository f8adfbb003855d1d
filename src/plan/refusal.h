#pragma once

#include "plan/stack.h"

namespace gpuready::plan {

// Why a request cannot be met. The findings are for the user. The other members say the same to the code
// that searches for a request that works.
struct Refusal {
  std::vector<report::Finding> findings;
  bool is_version_conflict = false;
  Strings unsupported_packages;             // these do not run on the target's GPUs
  std::set<std::string> limiting_packages;  // it may help to unpin one of these, or to leave it out
  std::optional<std::string> working_python;
};

// For packages that no stack can help: they do not run on the target's GPUs, or they exclude each other.
// There are no findings if all packages are acceptable.
Refusal refuse_packages(const PlanProblem& problem);

// For a request that no stack meets: the conditions that conflict, and each single change that would help.
Refusal explain_refusal(const PlanProblem& problem);

// Ignores the conditions on torch and its companions, and returns the stack that is nearest to them in time.
std::optional<Stack> nearest_stack(const PlanProblem& problem);

// Such as "torch 2.15.0+cu130 needs driver 580 or newer, and the driver is 570.86.15".
std::string describe_incompatibility(Incompatibility kind, const Stack& stack, const PlanProblem& problem);

// The oldest driver that runs the stack's torch, for a message.
std::string oldest_driver_for(const Stack& stack, const PlanProblem& problem);

}  // namespace gpuready::plan
