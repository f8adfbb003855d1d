#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpuready::inline util {

// Days since 1970 for a text that starts with YYYY-MM-DD.
std::optional<int> parse_day(std::string_view text);
std::string day_text(int day);

}  // namespace gpuready::inline util
