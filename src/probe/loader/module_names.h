#pragma once

#include <string_view>

#include "snapshot/environment_facts.h"

namespace gpuready::probe {

// Whether Python could import a file of this name: x.so, x.abi3.so or x.cpython-*.so, but not x.mpich.so.
bool has_module_name(std::string_view path);
// False when the name is tagged for another version of Python.
bool is_for_python(std::string_view path, const snapshot::Python& python);

}  // namespace gpuready::probe
