#pragma once

#include "plan/shell_settings.h"
#include "plan/stack.h"

// The settings of source builds, and of the shell in which packages compile code at run time.
namespace gpuready::plan {

// The compute capabilities to compile for: the target's, or the assumed ones if its GPUs are not known.
std::vector<int> build_capabilities(const Stack& stack, const PlanProblem& problem);

// The environment variables that every build against torch gets.
std::map<std::string, std::string> common_build_variables(const Stack& stack, const PlanProblem& problem);

// All the variables that affect a build's output. The installer builds again when one of them changes.
std::map<std::string, std::string> build_variables(const ExtensionSource& extension, const Stack& stack,
                                                   const PlanProblem& problem);

// How many compiler processes the processors and the memory allow.
int build_jobs(const catalog::BuildRecipe& recipe, const BuildHost& host);

// Empty if nothing in the stack compiles and the machine needs no NCCL setting.
ShellSettings shell_settings_for(const Stack& stack, const PlanProblem& problem,
                                 const std::string& environment = "{project}/.venv");

// Relative to the virtual environment: the toolkit assembled from Python packages, and site-packages.
constexpr std::string_view k_toolkit_folder = "cuda";
std::string packages_folder(const Stack& stack);

}  // namespace gpuready::plan
