#include "selftest/stages/table.h"

#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::selftest {

Strings draw_table(const std::vector<Strings>& rows) {
  std::vector<std::size_t> widths;
  for (const Strings& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  return mapped(rows, [&](const Strings& row) {
    std::string line = fmt::format("{:<{}}", row.front(), widths.front());
    for (std::size_t i = 1; i < row.size(); ++i) {
      line += fmt::format("  {:>{}}", row[i], i + 1 < widths.size() ? widths[i] : 0);
    }
    return line.erase(line.find_last_not_of(' ') + 1);
  });
}

}  // namespace gpuready::selftest
