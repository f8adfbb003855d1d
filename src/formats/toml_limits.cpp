#include "formats/toml_limits.h"

#include <algorithm>

#include "util/text.h"

namespace gpuready::formats {
namespace {

// Each bracket, and each part of a dotted key, is a level of recursion.
constexpr int k_deepest_toml = 32;
constexpr int k_most_toml_values = 2'000'000;
// toml++ searches its tables linearly, so time is quadratic in their number.
constexpr int k_most_toml_tables = 50'000;

// The position of the last character of the string that starts at `at`.
std::size_t end_of_toml_string(std::string_view text, std::size_t at) {
  const char quote = text[at];
  const std::string_view triple = quote == '"' ? R"(""")" : "'''";
  const bool long_form = text.substr(at).starts_with(triple);
  for (at += long_form ? 3 : 1; at < text.size(); at += quote == '"' && text[at] == '\\' ? 2 : 1) {
    if (!long_form && (text[at] == quote || text[at] == '\n')) {
      return at;
    }
    if (text[at] == quote && text.substr(at).starts_with(triple)) {
      return std::min(text.find_first_not_of(quote, at), text.size()) - 1;
    }
  }
  return text.size();
}

}  // namespace

Result<void> check_toml_limits(std::string_view text) {
  int brackets = 0;
  int key_parts = 1;
  int values = 0;
  int tables = 0;
  bool in_value = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"' || c == '\'') {
      at = end_of_toml_string(text, at);
    } else if (c == '#') {
      at = std::min(text.find('\n', at), text.size()) - 1;
    } else if (c == '.') {
      ++key_parts;
    } else if (c == '=' || c == ',' || c == '\n' || c == '[' || c == '{' || c == ']' || c == '}') {
      const bool ends_header = c == ']' && !in_value;
      const bool opens = c == '[' || c == '{';
      if (c == '=' || ends_header) {
        tables += key_parts - 1;  // Each dot of a key implies a table.
      }
      tables += ends_header && brackets == 1 ? 1 : 0;
      values += c == '=' || c == ',' || opens ? 1 : 0;
      if (opens) {
        ++brackets;
      } else if ((c == ']' || c == '}') && brackets > 0) {
        --brackets;
      }
      in_value = c == '=' || (in_value && (c != '\n' || brackets > 0));
      key_parts = 1;
    }
    if (std::max(brackets, key_parts) > k_deepest_toml) {
      return fail("line {line} is nested more than {limit} levels deep",
                  1 + std::count(text.begin(), text.begin() + at, '\n'), k_deepest_toml);
    }
    if (values > k_most_toml_values || tables > k_most_toml_tables) {
      return tables > k_most_toml_tables ? fail("it has more than {limit} tables", k_most_toml_tables)
                                         : fail("it has more than {limit} values", k_most_toml_values);
    }
  }
  return {};
}

}  // namespace gpuready::formats
