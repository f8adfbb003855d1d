#pragma once

#include <optional>
#include <string>

#include "report/charts.h"
#include "report/report.h"

namespace gpuready::report {

struct TerminalStyle {
  bool colour = false;
  // Without a width nothing is wrapped, so that piped output can be searched line by line.
  std::optional<std::size_t> width;
};

std::string render_terminal(const Report& report, const TerminalStyle& style);
std::string render_markdown(const Report& report);
std::string render_json(const Report& report);
// A self-contained page.
std::string render_html(const Report& report, const std::vector<Chart>& charts);

}  // namespace gpuready::report
