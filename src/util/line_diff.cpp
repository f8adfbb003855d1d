#include "util/line_diff.h"

#include <algorithm>
#include <limits>
#include <map>

namespace gpuready::inline util {
namespace {

class LinePositions {
public:
  explicit LinePositions(const std::vector<std::string_view>& lines) {
    for (std::size_t i = 0; i < lines.size(); ++i) {
      m_positions[lines[i]].push_back(i);
    }
  }

  // How many lines lie between `start` and the next one that is `line`.
  std::size_t distance_to(std::string_view line, std::size_t start) {
    const std::vector<std::size_t>& positions = m_positions[line];
    const auto next = std::lower_bound(positions.begin(), positions.end(), start);
    return next == positions.end() ? std::numeric_limits<std::size_t>::max() : *next - start;
  }

private:
  std::map<std::string_view, std::vector<std::size_t>> m_positions;
};

}  // namespace

// Where the texts differ, it takes the shorter way to a line that they share. That keeps the time linear.
Strings line_diff(std::string_view before, std::string_view after) {
  const auto from = lines(before);
  const auto to = lines(after);
  LinePositions in_from(from);
  LinePositions in_to(to);
  Strings shown;
  std::string_view context;
  for (std::size_t i = 0, j = 0; i < from.size() || j < to.size();) {
    if (i < from.size() && j < to.size() && from[i] == to[j]) {
      context = from[i++];
      ++j;
      continue;
    }
    if (!context.empty()) {
      shown.push_back("  " + std::string(std::exchange(context, "")));
    }
    const bool removed =
        j == to.size() || (i < from.size() && in_from.distance_to(to[j], i) <= in_to.distance_to(from[i], j));
    shown.push_back(removed ? "- " + std::string(from[i++]) : "+ " + std::string(to[j++]));
  }
  return shown;
}

}  // namespace gpuready::inline util
