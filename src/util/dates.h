#pragma once

#include <array>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

namespace gpuready::inline util {

// Days since 1970 for a text that starts with YYYY-MM-DD.
std::optional<int> parse_day(std::string_view text);
std::string day_text(int day);

enum class TimeZone { local, utc };

// `format` is strftime's.
inline std::string clock_text(std::time_t when, const char* format, TimeZone zone) {
  std::tm parts{};
  std::array<char, 64> text{};
  const std::tm* known = zone == TimeZone::utc ? gmtime_r(&when, &parts) : localtime_r(&when, &parts);
  return {text.data(), known == nullptr ? 0 : std::strftime(text.data(), text.size(), format, known)};
}

}  // namespace gpuready::inline util
