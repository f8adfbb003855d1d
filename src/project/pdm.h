#pragma once

#include "formats/json.h"

namespace gpuready::project {

// Whether [tool.pdm] says anything about what is installed.
bool has_pdm_settings(const formats::Json& pyproject);

// The pyproject.toml with those settings said again in [dependency-groups] and [tool.uv].
formats::Json with_pdm_translated(formats::Json pyproject, Strings& left_out);

}  // namespace gpuready::project
