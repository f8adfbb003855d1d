#pragma once

#include <vector>

#include "probe/python/site_contents.h"

namespace gpuready::probe {

// With NumPy 2 installed: one module of each package that was compiled against NumPy 1.
std::vector<snapshot::PathProblem> find_numpy1_modules(const snapshot::Environment& environment,
                                                       const SiteContents& site,
                                                       const catalog::LibraryKnowledge& knowledge);

}  // namespace gpuready::probe
