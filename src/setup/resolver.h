#pragma once

#include "install/uv.h"
#include "setup/resolution.h"

namespace gpuready {

// Takes the best stack that resolves from the indexes that answer. With no installer, the catalogue alone
// decides.
Result<ResolverOutcome> resolve_stack(const SetupInputs& inputs, IndexFacts facts, const Uv* uv,
                                      const Catalog& catalog, bool shows_progress);

}  // namespace gpuready
