#pragma once

#include <string>

#include "util/result.h"

// Converts the version ranges of Poetry and conda to PEP 440 specifiers. "Any version" becomes "".
namespace gpuready::formats {

// "^1.2", "~2.7.0", "1.*", ">=1 <2", "1.2.3". Alternatives become the one range that spans them.
Result<std::string> from_poetry_range(std::string_view range);

// "=1.2", "1.2.*", "==1.2.3", ">=1,<2". conda's single = means "starts with".
Result<std::string> from_conda_range(std::string_view range);

}  // namespace gpuready::formats
