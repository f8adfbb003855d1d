#pragma once

#include "probe/imports/interpreter.h"

namespace gpuready::probe {

// Finds calls that pass another package a keyword which it rejects, also in functions that no import runs.
// Reads the user's files, the packages that depend on torch, and the files that `interpreter` has run.
void scan_calls(snapshot::Environment& environment, const SiteContents& site,
                std::vector<SiteFile> user_files, const catalog::PythonApiKnowledge& knowledge,
                imports::Interpreter& interpreter);

}  // namespace gpuready::probe
