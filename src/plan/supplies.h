#pragma once

#include "plan/stack.h"

// Decides, for one stack, where each extension and the CUDA compiler come from.
namespace gpuready::plan {

// The first of `limits` that the stack does not meet.
const Limit* broken_limit(const std::vector<Limit>& limits, const Stack& stack);

// A wheel where one is known for this stack, else a build; its kind is `none` when neither is possible.
Supply choose_supply(const NeededExtension& extension, const Stack& stack, const PlanProblem& problem);

// The packages that will run nvcc, when they are installed or later.
Strings compiling_packages(const Stack& stack, const PlanProblem& problem);
// The first of them that insists on a toolkit of torch's own minor version.
std::optional<std::string> exact_toolkit_package(const Stack& stack, const PlanProblem& problem);
// For a stack whose supplies are chosen.
ToolkitChoice choose_toolkit(const Stack& stack, const PlanProblem& problem);

// The packages that must be there at the extension's version.
Strings siblings_of(const Supply& supply, const Stack& stack, const PlanProblem& problem);

// Names one way of supplying one release to one stack, for IndexFacts::failed_supplies.
std::string supply_key(const Supply& supply, const Stack& stack);

// A pattern from data/stacks with the stack's {cuda}, {cuda_major}, {cuda_tag}, {torch}, {abi}, {python} and
// {platform}.
std::string filled_for(const Stack& stack, std::string pattern);

}  // namespace gpuready::plan
