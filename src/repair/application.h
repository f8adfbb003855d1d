// Carries out the changes of packages, as steps that can be undone.
#pragma once

#include "repair/search.h"
#include "repair/undo_record.h"

namespace gpuready::repair {

// After a failure, the caller must roll the steps back. `environment` is the present state.
install::StepResult apply_packages(const PackagePlan& plan, const snapshot::Environment& environment,
                                   SearchTools& tools, const UndoRecord& record);

}  // namespace gpuready::repair
