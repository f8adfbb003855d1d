#pragma once

#include "install/temp_project.h"
#include "setup/inputs.h"

// Turns the installer's answers into the facts that change the planner's next ranking.
namespace gpuready::setup {

using LockedPackages = std::vector<project::LockedPackage>;

// What is known before any index is asked.
plan::IndexFacts initial_facts(const SetupInputs& inputs);

// Records the versions of the packages that affect the choice of a stack, except for those that `stack`
// pinned itself. Returns whether they need anything new from the stack.
bool learn_versions(const LockedPackages& packages, const plan::Stack& stack,
                    const plan::PlanProblem& problem, plan::IndexFacts& facts);
// Records the extensions for which the default index has a wheel.
void learn_default_wheels(const LockedPackages& packages, const plan::PlanProblem& problem,
                          plan::IndexFacts& facts);
// Rules out the stacks that would fail for the same reason.
void learn_from_conflict(const install::UvFailure& conflict, const plan::Stack& failed,
                         const plan::PlanProblem& problem, plan::IndexFacts& facts);
// Returns whether something was learnt that lets the package be built, or makes its build unnecessary.
bool learn_from_failed_build(const install::UvFailure& failure, const plan::PythonOption& python,
                             const plan::PlanProblem& problem, install::TempProject& temp_project,
                             plan::IndexFacts& facts, install::ResolverHints& hints);
// Records, for each Python series that torch allows, which of `requirements` have no wheel for it. Returns
// the installer's answer for each series.
std::map<std::string, install::Resolved> compare_pythons(const Strings& requirements,
                                                         const plan::PlanProblem& problem,
                                                         install::TempProject& temp_project,
                                                         plan::IndexFacts& facts);

// The packages that would be built from source. Extensions do not count: the plan finds their wheels.
LockedPackages without_wheels(const LockedPackages& packages, const plan::PlanProblem& problem);
// The project's requirements that are looked up in an index, other than torch and its companions.
Strings requirements_from_indexes(const SetupInputs& inputs, const plan::PlanProblem& problem);
// The index or find-links location that `url` belongs to, or else `url` itself.
std::string source_of_url(const std::string& url, const SetupInputs& inputs);
// Removes the requirements that were translated from conda's and that the index does not have.
Result<void> leave_out_conda_only_packages(SetupInputs& inputs, const install::Uv& uv,
                                           const catalog::Catalog& catalog);

}  // namespace gpuready::setup
