#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace gpuready::formats {

struct RegexMatch {
  // The whole match, and then each group. Empty if the pattern does not match.
  std::vector<std::optional<std::string_view>> groups;
};

// The first match of a pattern of Python's re module at `start`, or with `anywhere` at or after it. Nothing
// if the pattern uses more than the basic syntax, or takes too many steps. std::regex has no such limit.
enum class RegexPlace { at_start, anywhere, whole_text };
std::optional<RegexMatch> match_regex(std::string_view pattern, std::string_view text, RegexPlace place,
                                      std::size_t start = 0);

}  // namespace gpuready::formats
