// uv works with PyPI's releases, also for the packages that conda installed. Only conda knows what it would
// really do.
#pragma once

#include "repair/search_tools.h"

namespace gpuready::repair {

// Asks conda for a CUDA build of the installed release of torch.
Proposal conda_cuda_build(const snapshot::Environment& environment, SearchTools& tools);

bool needs_conda_preview(const Changes& changes);

// Replaces the changes of conda's packages with conda's own. Fails if conda has no such releases, or would
// change a package that must stay.
Result<Changes> preview_with_conda(const Changes& changes, const snapshot::Environment& environment,
                                   SearchTools& tools);

// The arguments of `conda install` that make exactly these changes. Empty if none is conda's.
Strings conda_arguments(const Changes& changes);

}  // namespace gpuready::repair
