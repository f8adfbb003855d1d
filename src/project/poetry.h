#pragma once

#include "formats/json.h"

namespace gpuready::project {

// The pyproject.toml with [tool.poetry] said again in [project], [dependency-groups] and [tool.uv].
Result<formats::Json> with_poetry_translated(formats::Json pyproject);

}  // namespace gpuready::project
