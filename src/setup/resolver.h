#pragma once

#include "install/uv.h"
#include "setup/resolution.h"

namespace gpuready::setup {

enum class Progress { shown, hidden };

// Finds the best stack that resolves from the indexes that answer.
Result<ResolverOutcome> resolve_online(const SetupInputs& inputs, plan::IndexFacts facts,
                                       const install::Uv& uv, const catalog::Catalog& catalog,
                                       Progress progress);

}  // namespace gpuready::setup
