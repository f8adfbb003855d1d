#pragma once

#include <optional>
#include <string>
#include <vector>

#include "snapshot/environment_facts.h"
#include "util/result.h"

// Finds Pythons and their package folders from files alone: no interpreter is started.
namespace gpuready::probe {

// The nearest file called `name` in the absolute `folder` or above it. If there is none, the path is "/name".
std::string find_upwards(std::string folder, std::string_view name);

// What VIRTUAL_ENV or CONDA_PREFIX names.
std::optional<std::string> active_environment();
// The active environment, else ./.venv unless it is another user's, else python3 on PATH.
std::optional<std::string> default_python();

// `path` is an interpreter, an environment's folder, or a name on PATH. A broken environment is returned with
// its `problem` set. Fails only if `path` is not a Python at all.
Result<snapshot::Python> describe_python(const std::string& path);

// The working interpreters on PATH, in its order, and then those that uv and pyenv keep.
std::vector<snapshot::Python> installed_pythons();

}  // namespace gpuready::probe
