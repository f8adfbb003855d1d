#include "util/placeholders.h"

namespace gpuready::inline util {

std::optional<std::string> fill_placeholders(std::string_view pattern, const PlaceholderFiller& filler) {
  std::string text;
  std::size_t done = 0;
  for (std::size_t open = pattern.find('{'); open != std::string_view::npos;
       open = pattern.find('{', open + 1)) {
    const std::size_t close = pattern.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", open + 1);
    if (close == std::string_view::npos || close == open + 1 || pattern[close] != '}') {
      continue;
    }
    const auto value =
        filler(std::string(pattern.substr(open + 1, close - open - 1)), pattern.substr(0, open));
    if (!value) {
      return std::nullopt;
    }
    text.append(pattern.substr(done, open - done)).append(*value);
    done = close + 1;
  }
  return text.append(pattern.substr(done));
}

std::string fill_known_placeholders(std::string_view pattern, const PlaceholderValues& values) {
  return *fill_placeholders(pattern, [&](const std::string& name, std::string_view /*before*/) {
    const auto found = values.find(name);
    return found == values.end() ? "{" + name + "}" : found->second;
  });
}

}  // namespace gpuready::inline util
