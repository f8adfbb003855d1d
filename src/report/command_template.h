#pragma once

#include <optional>
#include <string>

#include "util/text.h"

namespace gpuready::report {

// The shell text for values that stand after `before` in the command template `pattern`. They are quoted
// where that protects them. Elsewhere, only values that need no quoting are accepted.
std::optional<std::string> quote_for_template(const Strings& values, std::string_view pattern,
                                              std::string_view before);

}  // namespace gpuready::report
