#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gpuready::report {

struct ChartLine {
  std::string label;
  std::vector<std::pair<double, double>> points;  // seconds and value, in order of time
};

struct Chart {
  std::string title;
  std::string unit;
  std::optional<double> limit;
  std::vector<ChartLine> lines;
};

// One block character for each value, full at `top`. Only zero is blank.
std::string sparkline(const std::vector<double>& values, double top);
std::string render_svg(const Chart& chart);
// "45 s", "12 min 5 s", "3 h 20 min"
std::string duration_text(double seconds);
// Escapes text for an HTML element or a quoted attribute.
std::string escape_html(std::string_view text);

}  // namespace gpuready::report
