#pragma once

#include "formats/json_codec.h"

namespace gpuready {

// Whether [tool.pdm] says anything about what is installed.
bool has_pdm_settings(const Json& pyproject);

// The pyproject.toml with those settings said again in [dependency-groups] and [tool.uv].
Json with_pdm_translated(Json pyproject, Strings& left_out);

}  // namespace gpuready
