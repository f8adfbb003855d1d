#pragma once

#include "jobs/evaluator/shell.h"

namespace gpuready::jobs {

// What echo, head, wc and the other small tools of job scripts print. Nothing for any other program, and a
// symbol for a use that is not modelled.
std::optional<Value> run_text_tool(const Invocation& invocation, const State& state, World& world);

struct FileEdit {
  Value path;
  Value text = marked(Mark::unknown);
};

// The files that a command such as `sed -i` or `cp` replaces.
std::vector<FileEdit> edits_of(const Invocation& invocation, const State& state, World& world);

}  // namespace gpuready::jobs
