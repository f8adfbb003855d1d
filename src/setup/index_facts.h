// Turns the installer's answers into facts, which change the planner's next answer.
#pragma once

#include "install/draft.h"
#include "plan/plan.h"
#include "setup/inputs.h"

namespace gpuready::setup {

// What is known before any index is asked.
plan::IndexFacts initial_facts(const SetupInputs& inputs, bool can_download_python);

// Notes the packages that the choice of a stack depends on. Those that `pinned` put there itself tell
// nothing. Returns whether they ask anything new of the stack.
bool learn_packages(const std::vector<project::LockedPackage>& packages, const plan::Stack* pinned,
                    const plan::PlanProblem& problem, plan::IndexFacts& facts);

// Drops the stacks that would fail for the same reason.
void rule_out(const plan::Stack& failed, const install::UvFailure& conflict, const plan::PlanProblem& problem,
              plan::IndexFacts& facts);

}  // namespace gpuready::setup
