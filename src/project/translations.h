#pragma once

// Translates other tools' tables of a pyproject.toml into [project], [dependency-groups] and [tool.uv], so
// that the rest of the reader knows only one format.

#include "project/declarations.h"

namespace gpuready::project {

bool has_poetry_settings(const formats::Json& pyproject);
Result<formats::Json> with_poetry_translated(formats::Json pyproject);

bool has_pdm_settings(const formats::Json& pyproject);
formats::Json with_pdm_translated(formats::Json pyproject, Strings& left_out);

}  // namespace gpuready::project
