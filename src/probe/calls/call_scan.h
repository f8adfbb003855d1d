#pragma once

#include <vector>

#include "catalog/python_api.h"
#include "probe/python/site_contents.h"

namespace gpuready::probe {

// Finds calls into torch with a keyword that the installed function lacks, in the packages that depend on
// torch and in the user's own `projects` (files or folders).
void scan_torch_calls(snapshot::Environment& environment, const SiteContents& site, const Strings& projects,
                      const catalog::PythonApiKnowledge& knowledge);

}  // namespace gpuready::probe
