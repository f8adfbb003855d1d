#pragma once

#include "catalog/catalog.h"
#include "probe/imports/interpreter.h"

namespace gpuready::probe {

// Such a failure lies within one package, and is not reported.
bool refuses_itself(const snapshot::ImportFailure& failure);
// Follows what ordinary use of each package imports. Fills the packages' main_imports and missing_imports,
// and adds to the environment's import_failures.
void follow_main_imports(snapshot::Environment& environment, const SiteContents& site,
                         const catalog::Catalog& catalog, imports::Interpreter& interpreter);

// Adds the failure, or merges it with an equal one that something else leads to.
void add_import_failure(snapshot::Environment& environment, snapshot::ImportFailure failure);

}  // namespace gpuready::probe
