#pragma once

#include <iterator>

namespace gpuready::inline util {

// Calls `step`, which returns a Result<void> or the like, for each element. Stops at the first failure.
template <typename Range, typename Step>
auto try_each(const Range& range, Step step) {
  using Outcome = decltype(step(*std::begin(range)));
  for (const auto& element : range) {
    if (Outcome outcome = step(element); !outcome) {
      return outcome;
    }
  }
  return Outcome();
}

}  // namespace gpuready::inline util
