#pragma once

#include "util/text.h"

namespace gpuready::inline util {

// "Did you mean b or c?" if `typed` looks like a typo for some of `names`, else empty. Ignores case.
std::string did_you_mean(std::string_view typed, const Strings& names);

// The other name of `names` that `typed` is a typo for. It guesses less than did_you_mean(), because `typed`
// may be right: it takes no abbreviation, and two mistakes only in a long name.
std::optional<std::string> corrected_name(std::string_view typed, const Strings& names);

// "expected one of a, b, c.", with the same suggestion.
std::string expected_one_of(std::string_view typed, const Strings& names);

}  // namespace gpuready::inline util
