// The answer to a request: a stack with its packages, or why there is none.
#pragma once

#include "install/draft.h"
#include "plan/plan.h"
#include "setup/inputs.h"

namespace gpuready {

struct Resolution {
  std::shared_ptr<const PlanProblem> problem;
  Stack stack;
  Plan plan;
  // Why the indexes ruled out a better stack, if they did.
  std::string held_back;
  ResolverAids aids;
  // Versions that the lock would not take by itself.
  std::map<std::string, std::string> decided_versions;
};

struct ResolverOutcome {
  std::optional<Resolution> resolution;
  Report report;  // says why, if there is no resolution
  // Without one: the problem as it stood at the end, and the packages that the failure was about.
  std::shared_ptr<const PlanProblem> problem;
  std::set<std::string> suspects;
};

std::vector<PlannedPackage> planned_packages(const std::vector<LockedPackage>& packages,
                                             const SetupInputs& inputs, const ResolverAids& aids);

Resolution describe_resolution(const SetupInputs& inputs, const std::shared_ptr<const PlanProblem>& problem,
                               const Stack& stack, std::vector<PlannedPackage> packages);

// Names the project's own lines first, and then the installer's reasons.
Finding describe_conflict(const UvFailure& conflict, const SetupInputs& inputs);

// Why no stack suits, with the project's lines that it concerns.
Finding describe_refusal(const PlanProblem& problem, const SetupInputs& inputs);

// Decides from the catalogue alone.
ResolverOutcome resolve_from_data(const SetupInputs& inputs, IndexFacts facts, const Catalog& catalog);

}  // namespace gpuready
