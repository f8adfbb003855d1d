#pragma once

#include <string>
#include <vector>

#include "util/result.h"

namespace gpuready::formats {

struct PipOption {
  std::string name;  // the long one, without its dashes
  std::string value;
};

// One logical line of a pip requirements file: a requirement, options, or both.
struct RequirementsLine {
  std::string requirement;
  std::vector<PipOption> options;
  int number = 0;
};

// The limit for one file, and also for all files that are read together.
constexpr std::size_t k_most_requirement_lines = 10'000;

// An error names the line.
Result<std::vector<RequirementsLine>> parse_requirements_file(std::string_view text);

}  // namespace gpuready::formats
