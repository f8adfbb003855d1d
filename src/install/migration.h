#pragma once

#include "plan/project_settings.h"
#include "project/declarations.h"

// Migrates a pyproject.toml that gpuready 0.1.0 wrote. That release listed only some of its entries, in
// `pins`, `sources` and `added`; the others are recognised by their form.
namespace gpuready::install {

bool is_from_first_release(const formats::Json& pyproject);

// Leaves the user's entries. Notes the indexes that came from pip in `settings`.
void remove_first_release_entries(formats::Json& pyproject, plan::ProjectSettings& settings);

// Removes the lines for the packages that `copied` names. Returns whether there were any.
bool remove_first_release_copies(formats::Json& pyproject, const project::Declarations& copied);

}  // namespace gpuready::install
