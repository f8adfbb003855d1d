#pragma once

#include "plan/stack.h"

// Decides, for one stack, where each extension and the CUDA toolkit come from.
namespace gpuready::plan {

// Null if the stack meets them all.
const StackLimit* first_unmet_limit(const std::vector<StackLimit>& limits, const Stack& stack);

// A wheel if one is known for this stack, else a build. The kind is `none` if neither is possible.
ExtensionSource choose_extension_source(const NeededExtension& extension, const Stack& stack,
                                        const PlanProblem& problem);

// The packages that will run nvcc, when they are installed or later.
Strings packages_using_nvcc(const Stack& stack, const PlanProblem& problem);
// The first of them that requires a toolkit of the same minor version as torch's CUDA.
std::optional<std::string> package_needing_exact_toolkit(const Stack& stack, const PlanProblem& problem);
// True also for a toolkit version whose architectures the data does not list.
bool toolkit_supports(const std::string& version, int capability, const catalog::Catalog& catalog);
// The sources of the stack's extensions must be chosen first.
ToolkitChoice choose_toolkit(const Stack& stack, const PlanProblem& problem);

// The packages that must be installed at the same version as the extension.
Strings siblings_of(const ExtensionSource& extension, const Stack& stack, const PlanProblem& problem);

// Identifies one source of one release for one stack.
std::string extension_source_key(const ExtensionSource& extension, const Stack& stack);

// Fills {cuda}, {cuda_major}, {cuda_tag}, {torch}, {abi}, {python} and {platform} in a pattern from
// data/stacks/. Other placeholders stay.
std::string fill_placeholders_for(const Stack& stack, std::string_view pattern);

}  // namespace gpuready::plan
