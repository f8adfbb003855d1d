#pragma once

#include <string_view>

#include "util/result.h"

namespace gpuready::formats {

// Refuses, in one pass and before anything is built, TOML that would exhaust toml++'s stack, memory or time.
Result<void> check_toml_limits(std::string_view text);

}  // namespace gpuready::formats
