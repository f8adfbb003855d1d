#include "util/dates.h"

#include <chrono>

#include "util/message.h"
#include "util/text.h"

namespace gpuready::inline util {

std::optional<int> parse_day(std::string_view text) {
  const auto parts = split(text.substr(0, 10), '-');
  const auto number = [&](std::size_t index) {
    return index < parts.size() ? static_cast<int>(parse_integer(parts[index]).value_or(0)) : 0;
  };
  const std::chrono::year_month_day date = std::chrono::year(number(0)) / number(1) / number(2);
  if (!date.ok()) {
    return std::nullopt;
  }
  return static_cast<int>(std::chrono::sys_days(date).time_since_epoch().count());
}

std::string day_text(int day) {
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(day))};
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                     static_cast<unsigned>(date.day()));
}

}  // namespace gpuready::inline util
