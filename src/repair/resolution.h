// Has uv add what must change together with a proposal.
#pragma once

#include "repair/search_tools.h"

namespace gpuready::repair {

// The result leaves every requirement met that is met now. If possible, it also meets the unmet ones of the
// packages that are changed or `involved`, and the unmet ones on those. Its changes have their sizes.
tl::expected<Proposal, install::UvFailure> resolve_proposal(const Proposal& proposal,
                                                            const snapshot::Environment& environment,
                                                            const Strings& involved, SearchTools& tools);

}  // namespace gpuready::repair
