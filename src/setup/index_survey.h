#pragma once

#include "install/draft.h"
#include "setup/inputs.h"

// Quick questions to the indexes, which need no resolution of dependencies.
namespace gpuready::setup {

// The project's requirements that are looked up in an index, without torch and its companions.
Strings requirements_from_indexes(const SetupInputs& inputs, const plan::PlanProblem& problem);

// The packages that would be built from source, other than extensions, which the plan chooses by their
// wheels.
std::vector<project::LockedPackage> without_wheels(const std::vector<project::LockedPackage>& packages,
                                                   const plan::PlanProblem& problem);

// Notes for each Python that torch allows which of `requirements` have no wheel for it. Returns each one's
// answer.
std::map<std::string, install::Resolved> compare_pythons(const Strings& requirements,
                                                         const plan::PlanProblem& problem,
                                                         install::Draft& draft, plan::IndexFacts& facts);

// Takes out the lines that were translated from conda's and that the index does not have, and names them as
// left out.
Result<void> leave_out_absent_translations(SetupInputs& inputs, const install::Uv& uv,
                                           const catalog::Catalog& catalog);

// The project's index or source that `url` belongs to, or else `url`.
std::string source_of_url(const std::string& url, const SetupInputs& inputs);

}  // namespace gpuready::setup
