// Carries a repair into a uv project, so that the next `uv sync` or `uv run` does not take it back.
#pragma once

#include "repair/search.h"
#include "repair/undo_record.h"

namespace gpuready::repair {

// Locks the changed and the involved packages at the versions that the environment will have. It edits
// pyproject.toml only for a new dependency or source. Does nothing unless `uv sync` manages the environment.
install::StepResult update_project_lock(const PackagePlan& plan, const snapshot::Environment& environment,
                                        const SearchTools& tools, const UndoRecord& record);

}  // namespace gpuready::repair
