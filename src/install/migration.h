#pragma once

#include "plan/project_settings.h"
#include "project/declarations.h"

// Migrates a legacy project: a pyproject.toml that gpuready 0.1.0 wrote. That version listed only some of its
// entries, in `pins`, `sources` and `added`. The others are recognised by their form.
namespace gpuready::install {

bool is_legacy_project(const formats::Json& pyproject);

// Leaves only the user's entries. Records the indexes that came from pip in `settings`.
void remove_legacy_entries(formats::Json& pyproject, plan::ProjectSettings& settings);

// Removes the lines for the packages in `copied`. Returns whether there were any.
bool remove_legacy_copies(formats::Json& pyproject, const project::Declarations& copied);

}  // namespace gpuready::install
