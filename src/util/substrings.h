#pragma once

#include <string_view>

#include "util/text.h"

namespace gpuready::inline util {

// The text after the first `open`, up to the next `close` or the end. Empty if there is no `open`.
inline std::string_view text_between(std::string_view text, std::string_view open, std::string_view close) {
  return split_once(split_once(text, open).second, close).first;
}

// Removes `prefix` if the text starts with it, and returns whether it did.
constexpr bool consume_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) {
    return false;
  }
  text.remove_prefix(prefix.size());
  return true;
}

constexpr std::string_view leading_digits(std::string_view text) {
  return text.substr(0, text.find_first_not_of("0123456789"));
}

// "12.8" for "12.8+cu".
constexpr std::string_view leading_digits_and_dots(std::string_view text) {
  return text.substr(0, text.find_first_not_of("0123456789."));
}

}  // namespace gpuready::inline util
