#pragma once

namespace gpuready::probe {

// `uvx gpuready` and `uv run --with gpuready` make an environment to hold this program, and put it first on
// PATH. Its Python would then be the one that is judged, and that runs the user's job. This gives the
// variables back as they were without it. An environment with further packages was asked for, and stays.
void leave_tool_environment();

}  // namespace gpuready::probe
