#pragma once

#include <string>

#include "util/message.h"

namespace gpuready::inline util {

// "1,234.50", for a number that is not negative.
inline std::string grouped_digits(double number, int decimals = 0) {
  std::string text = fmt::format("{:.{}f}", number, decimals);
  for (std::size_t end = std::min(text.find('.'), text.size()); end > 3; end -= 3) {
    text.insert(end - 3, 1, ',');
  }
  return text;
}

}  // namespace gpuready::inline util
