#include "cli/flag_values.h"

#include <cstdlib>
#include <map>

#include "emit/batch_script.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::cli {

std::optional<std::int64_t> FlagValues::whole(std::string_view flag, const Text& text, std::int64_t maximum) {
  if (!text) {
    return std::nullopt;
  }
  const auto number = parse_integer(trim(*text));
  const bool valid = number >= 1 && number <= maximum;
  require(valid, tr("{flag} {text}: expected a whole number from 1 to {maximum}", flag, *text, maximum));
  return valid ? number : std::nullopt;
}

std::optional<double> FlagValues::positive(std::string_view flag, const Text& text, double maximum) {
  if (!text) {
    return std::nullopt;
  }
  char* end = nullptr;
  const double number = std::strtod(text->c_str(), &end);
  const bool valid = *end == '\0' && number > 0 && number <= maximum;
  require(valid, tr("{flag} {text}: expected a positive number up to {maximum:.0f}", flag, *text, maximum));
  return valid ? std::optional(number) : std::nullopt;
}

std::optional<double> FlagValues::duration(std::string_view flag, const Text& text) {
  if (!text) {
    return std::nullopt;
  }
  constexpr double k_year = 365 * 86400.0;
  const std::map<std::string_view, double> units{{"s", 1},    {"sec", 1},  {"m", 60},
                                                 {"min", 60}, {"h", 3600}, {"d", 86400}};
  const auto walltime = emit::parse_walltime(*text);
  auto seconds = static_cast<double>(walltime.value_or(0));
  bool valid = true;
  for (std::string_view rest = trim(*text); valid && !walltime && !rest.empty();) {
    const std::string number(leading_digits_and_dots(rest));
    rest.remove_prefix(number.size());
    const std::string_view unit = rest.substr(0, rest.find_first_of("0123456789."));
    rest.remove_prefix(unit.size());
    char* end = nullptr;
    const double factor = unit.empty() && seconds == 0 ? 1 : mapped_or(units, trim(unit));
    seconds += std::strtod(number.c_str(), &end) * factor;
    valid = !number.empty() && *end == '\0' && factor > 0;
  }
  valid = valid && seconds >= 1 && seconds <= k_year;
  require(valid, tr("{flag} {text}: expected a time of at least one second, such as 45s, 5m or 1:30:00", flag,
                    *text));
  return valid ? std::optional(seconds) : std::nullopt;
}

std::optional<std::size_t> FlagValues::choice(std::string_view flag, const Text& text, const Strings& names) {
  if (!text) {
    return std::nullopt;
  }
  const auto found = std::find(names.begin(), names.end(), lower(*text));
  require(found != names.end(), tr("{flag} {text}: {reason}", flag, *text, expected_one_of(*text, names)));
  return found == names.end() ? std::nullopt : std::optional<std::size_t>(found - names.begin());
}

void FlagValues::require(bool condition, std::string error_message) {
  if (!condition && m_result) {
    m_result = fail(Error{std::move(error_message)});
  }
}

Strings names_in_list(std::string_view list) {
  return mapped(split(list, ','), [](std::string_view name) { return std::string(trim(name)); });
}

}  // namespace gpuready::cli
