#pragma once

#include "formats/json_codec.h"

namespace gpuready {

// The pyproject.toml with [tool.poetry] said again in [project], [dependency-groups] and [tool.uv].
Result<Json> with_poetry_translated(Json pyproject);

}  // namespace gpuready
