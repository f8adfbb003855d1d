#pragma once

namespace gpuready::probe {

// `uvx gpuready` and `uv run --with gpuready` put a temporary environment first on PATH. Its Python would
// then be the one that is checked, and that runs the user's job. This removes it from PATH and VIRTUAL_ENV.
// If the environment has other packages, the user asked for them, and nothing changes.
void leave_tool_environment();

}  // namespace gpuready::probe
