#pragma once

#include <optional>
#include <string>

#include "snapshot/host_facts.h"

// Reads the version of a compiler that may not be run from the files installed with it. The paths already
// include any --root.
namespace gpuready::probe {

// `program` has its links resolved.
std::optional<std::string> compiler_version_in_files(const std::string& program,
                                                     snapshot::CompilerFamily family);

// Such as "12.8".
std::optional<std::string> toolkit_version_in_files(const std::string& home);

// The number after `label` in one of a toolkit's headers.
std::optional<int> number_in_toolkit(const std::string& home, const std::string& header,
                                     std::string_view label);

}  // namespace gpuready::probe
