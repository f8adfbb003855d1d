#pragma once

#include "catalog/catalog.h"
#include "os/process.h"
#include "snapshot/environment_facts.h"

namespace gpuready::workflow {

// Really runs each package's main imports, in a Python process of its own, and fills `real_imports`. A
// process is killed after `timeout`.
void confirm_imports(snapshot::Environment& environment, const catalog::Catalog& catalog,
                     os::Seconds timeout);

}  // namespace gpuready::workflow
