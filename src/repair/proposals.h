// First ideas against one fault.
#pragma once

#include "repair/search_tools.h"

namespace gpuready::repair {

struct Proposals {
  std::vector<Proposal> list;
  // The packages that the fault may lie in.
  Strings involved;
};

// `obstacles` gets a sentence for each idea that a pin, a kept package or a missing tool rules out.
Proposals propose_repairs(const Fault& fault, const snapshot::Snapshot& machine,
                          const snapshot::Environment& environment, SearchTools& tools, Strings& obstacles);

}  // namespace gpuready::repair
