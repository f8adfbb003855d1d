#pragma once

#include "install/uv.h"
#include "setup/resolution.h"

namespace gpuready::setup {

// Takes the best stack that resolves from the indexes that answer. With no installer, the catalogue alone
// decides.
Result<ResolverOutcome> resolve_stack(const SetupInputs& inputs, plan::IndexFacts facts,
                                      const install::Uv* uv, const catalog::Catalog& catalog,
                                      bool shows_progress);

}  // namespace gpuready::setup
