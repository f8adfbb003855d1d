#pragma once

#include <optional>
#include <string>

#include "util/fields.h"
#include "util/result.h"

namespace gpuready::cli {

// Splits a list such as "a, b, c".
Strings names_in_list(std::string_view list);

// Parses the text of flags. An absent or invalid flag gives nothing, and result() returns the first error.
class FlagValues {
public:
  using Text = std::optional<std::string>;

  std::optional<std::int64_t> whole(std::string_view flag, const Text& text, std::int64_t maximum);
  std::optional<double> positive(std::string_view flag, const Text& text, double maximum);
  // In seconds, from "90", "45s", "5m", "1h30m" or "1:30:00".
  std::optional<double> duration(std::string_view flag, const Text& text);
  // The index of the text in `names`. Ignores case.
  std::optional<std::size_t> choice(std::string_view flag, const Text& text, const Strings& names);

  template <typename Enum>
  std::optional<Enum> choice(std::string_view flag, const Text& text) {
    const auto index = choice(flag, text, names_in_list(value_names(Enum())));
    return index ? std::optional(static_cast<Enum>(*index)) : std::nullopt;
  }

  void require(bool condition, std::string error_message);
  const Result<void>& result() const { return m_result; }

private:
  Result<void> m_result;
};

}  // namespace gpuready::cli
