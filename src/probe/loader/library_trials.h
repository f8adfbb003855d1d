#pragma once

#include "catalog/libraries.h"
#include "probe/loader/library_search.h"
#include "probe/python/site_contents.h"

namespace gpuready::probe {

// Tries every library of the environment as the loader would after `import torch`, and records the results.
void try_libraries(snapshot::Environment& environment, const SiteContents& site, const LibrarySearch& search,
                   const catalog::LibraryKnowledge& knowledge);

}  // namespace gpuready::probe
