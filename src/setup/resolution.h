// The answer to a request: a stack with its packages, or why there is none.
#pragma once

#include "install/draft.h"
#include "plan/plan.h"
#include "setup/inputs.h"

namespace gpuready::setup {

struct Resolution {
  std::shared_ptr<const plan::PlanProblem> problem;
  plan::Stack stack;
  plan::Plan plan;
  // Why the indexes ruled out a better stack, if they did.
  std::string held_back;
  install::ResolverAids aids;
  // Versions that the lock would not take by itself.
  std::map<std::string, std::string> decided_versions;
};

struct ResolverOutcome {
  std::optional<Resolution> resolution;
  report::Report report;  // says why, if there is no resolution
  // Without one: the problem as it stood at the end, and the packages that the failure was about.
  std::shared_ptr<const plan::PlanProblem> problem;
  std::set<std::string> suspects;
};

std::vector<plan::PlannedPackage> planned_packages(const std::vector<project::LockedPackage>& packages,
                                                   const SetupInputs& inputs,
                                                   const install::ResolverAids& aids);

Resolution describe_resolution(const SetupInputs& inputs,
                               const std::shared_ptr<const plan::PlanProblem>& problem,
                               const plan::Stack& stack, std::vector<plan::PlannedPackage> packages);

// Names the project's own lines first, and then the installer's reasons.
report::Finding describe_conflict(const install::UvFailure& conflict, const SetupInputs& inputs);

// Why no stack suits, with the project's lines that it concerns.
report::Finding describe_refusal(const plan::PlanProblem& problem, const SetupInputs& inputs);

// Decides from the catalogue alone.
ResolverOutcome resolve_from_data(const SetupInputs& inputs, plan::IndexFacts facts,
                                  const catalog::Catalog& catalog);

}  // namespace gpuready::setup
