// Carries a repair into a uv project, so that the next `uv sync` or `uv run` does not take it back.
#pragma once

#include "repair/search.h"
#include "repair/undo_record.h"

namespace gpuready::repair {

// Marks the changes that pyproject.toml must name: a package that another one needs without declaring it,
// and one from a new source. `environment` is the repaired one.
void plan_project_edits(Changes& changes, const snapshot::Environment& environment, const SearchTools& tools);

// Locks the changed and the involved packages at the versions that the environment will have. Does nothing
// unless `uv sync` manages the environment.
install::StepResult update_project_lock(const PackagePlan& plan, const snapshot::Environment& environment,
                                        const SearchTools& tools, const UndoRecord& record);

}  // namespace gpuready::repair
