#pragma once

#include "util/text.h"

namespace gpuready::inline util {

// The lines that differ, marked "- " and "+ ", each run under the unchanged line before it.
Strings line_diff(std::string_view before, std::string_view after);

}  // namespace gpuready::inline util
