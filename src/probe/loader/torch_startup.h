#pragma once

#include <optional>
#include <vector>

#include "probe/loader/link_map.h"
#include "probe/python/site_contents.h"

namespace gpuready::probe {

std::optional<snapshot::Torch> describe_torch(const SiteContents& site);

// Loads into `process` what `import torch` loads, in the same order, and returns the faults.
std::vector<snapshot::LoadFault> import_torch(snapshot::Torch& torch, const snapshot::Python& python,
                                              const SiteContents& site,
                                              const catalog::LibraryKnowledge& knowledge, LinkMap& process);

}  // namespace gpuready::probe
