// Chooses the changes of packages for all faults together. It changes nothing, and builds nothing.
#pragma once

#include <functional>

#include "repair/search_tools.h"

namespace gpuready::repair {

struct PackagePlan {
  Changes changes;
  // The faults that the changes should cure, and the packages that those lie in.
  std::vector<Fault> cured;
  Strings involved;
  // Set if a cure could not be judged, so that only installing it shows whether it works.
  bool is_guess = false;
  // A finding for each error that has no cure.
  std::vector<report::Finding> refusals;
};

// Whether `fix` changes packages against such a fault.
bool is_package_fault(const Fault& fault, const catalog::Catalog& catalog);

// `has_failed` names the changes that were installed before, and did not help.
Result<PackagePlan> plan_packages(const Diagnosis& present, SearchTools& tools,
                                  const std::function<bool(const Changes&)>& has_failed);

}  // namespace gpuready::repair
