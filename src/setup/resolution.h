#pragma once

#include <memory>

#include "install/uv_errors.h"
#include "plan/plan.h"
#include "plan/refusal.h"
#include "setup/inputs.h"

// The answer to a request: a stack with its packages, or why there is none.
namespace gpuready::setup {

struct Resolution {
  std::shared_ptr<const plan::PlanProblem> problem;
  plan::Stack stack;
  plan::Plan plan;
  // Why the indexes ruled out a better stack, if they did.
  std::string why_not_newer;
  install::ResolverHints hints;
  // The versions that the lock must be given, since the installer would choose others.
  std::map<std::string, std::string> forced_versions;
  // Warnings about git repositories that the stack needs. They become errors when a build is due.
  std::vector<report::Finding> repository_problems;
};

struct ResolverOutcome {
  std::shared_ptr<const plan::PlanProblem> problem;  // with all that was learnt
  std::optional<Resolution> resolution;
  std::vector<report::Finding> warnings;
  plan::Refusal refusal;
  // The packages that the installer named in its error, if that caused the refusal.
  std::set<std::string> failed_packages;
};

std::vector<plan::PlannedPackage> planned_packages(const std::vector<project::LockedPackage>& packages,
                                                   const SetupInputs& inputs,
                                                   const install::ResolverHints& hints);

Resolution make_resolution(const SetupInputs& inputs, const std::shared_ptr<const plan::PlanProblem>& problem,
                           const plan::Stack& stack, std::vector<plan::PlannedPackage> packages);

// The evidence has the project's own lines first, and then the installer's reasons.
report::Finding describe_conflict(const install::UvFailure& conflict, const SetupInputs& inputs);

// The planner's refusal, with the project's lines that it concerns.
plan::Refusal explain_project_refusal(const plan::PlanProblem& problem, const SetupInputs& inputs);

// Decides from the catalogue alone, with no index and no installer.
ResolverOutcome resolve_offline(const SetupInputs& inputs, plan::IndexFacts facts,
                                const catalog::Catalog& catalog);

}  // namespace gpuready::setup
