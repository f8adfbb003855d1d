#include "cli/flag_values.h"

#include <cstdlib>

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
