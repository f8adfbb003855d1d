#pragma once

#include <nlohmann/json_fwd.hpp>

#include "util/result.h"

namespace gpuready::formats {

// The first document of a YAML file as JSON. Every scalar becomes a string, so that 3.10 stays "3.10".
Result<nlohmann::ordered_json> parse_yaml(std::string_view text);

}  // namespace gpuready::formats
