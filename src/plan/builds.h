#pragma once

#include "plan/shell_settings.h"
#include "plan/stack.h"

// The settings of source builds, and of the shell for what compiles later.
namespace gpuready::plan {

// The compute capabilities to compile for: the target's, or without one, those that are assumed.
std::vector<int> build_capabilities(const Stack& stack, const PlanProblem& problem);

// What every build against torch gets.
std::map<std::string, std::string> common_build_variables(const Stack& stack, const PlanProblem& problem);

// All that decides what a build produces. The installer builds again when one of these changes.
std::map<std::string, std::string> build_variables(const Supply& supply, const Stack& stack,
                                                   const PlanProblem& problem);

// As many as the processors and the memory allow, the cgroup's limit included.
int build_jobs(const catalog::BuildRecipe& recipe, const BuildHost& host);

// Empty when nothing in the stack compiles and the machine needs no NCCL setting.
ShellSettings plan_shell(const Stack& stack, const PlanProblem& problem,
                         const std::string& environment = "{project}/.venv");

// Where the toolkit from Python packages is put together, and where packages are, below the environment.
constexpr std::string_view k_toolkit_folder = "cuda";
std::string packages_folder(const Stack& stack);

}  // namespace gpuready::plan
