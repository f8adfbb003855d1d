#include "report/charts.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "util/message.h"
#include "util/unicode.h"

namespace gpuready::report {
namespace {

constexpr double k_plot_left = 52;
constexpr double k_plot_width = 730;
constexpr double k_plot_top = 10;
constexpr double k_plot_height = 160;

// 1, 2 or 5 times a power of ten, giving at most six marks.
double mark_spacing(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 5)));
  const double rest = range / 5 / power;
  return power * (rest <= 1 ? 1 : rest <= 2 ? 2 : rest <= 5 ? 5 : 10);
}

std::string svg_axes(double seconds, double top) {
  std::string svg;
  const double step = mark_spacing(top);
  for (int mark = 0; mark * step <= top; ++mark) {
    const double y = k_plot_top + k_plot_height * (1 - mark * step / top);
    svg += fmt::format(
        R"(<path class="grid" d="M{} {:.1f}h{}"/><text x="{}" y="{:.1f}" text-anchor="end">{:g}</text>)",
        k_plot_left, y, k_plot_width, k_plot_left - 8, y + 4, mark * step);
  }
  const double unit = seconds > 3 * 3600 ? 3600 : seconds > 300 ? 60 : 1;
  const double interval = mark_spacing(seconds / unit);
  for (int mark = 0; mark * interval * unit <= seconds; ++mark) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:g} {}</text>)",
                       k_plot_left + k_plot_width * mark * interval * unit / seconds,
                       k_plot_top + k_plot_height + 20, mark * interval,
                       unit > 60  ? "h"
                       : unit > 1 ? "min"
                                  : "s");
  }
  return svg;
}

}  // namespace

std::string sparkline(const std::vector<double>& values, double top) {
  constexpr std::array<std::string_view, 9> k_blocks{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string line;
  for (const double value : values) {
    line +=
        k_blocks.at(top > 0 ? static_cast<std::size_t>(std::clamp(std::ceil(value / top * 8), 0.0, 8.0)) : 0);
  }
  return line;
}

std::string render_svg(const Chart& chart) {
  constexpr std::array<std::string_view, 8> k_colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                                      "#e69f00", "#56b4e9", "#8c564b", "#777777"};
  double seconds = 0.1;
  double top = chart.limit.value_or(1);
  for (const ChartLine& line : chart.lines) {
    for (const auto& [time, value] : line.points) {
      seconds = std::max(seconds, time);
      top = std::max(top, value);
    }
  }
  top *= 1.04;
  std::string svg = svg_axes(seconds, top);
  std::string legend;
  if (chart.limit) {
    svg += fmt::format(R"(<path class="limit" d="M{} {:.1f}h{}"/>)", k_plot_left,
                       k_plot_top + k_plot_height * (1 - *chart.limit / top), k_plot_width);
  }
  for (std::size_t i = 0; i < chart.lines.size(); ++i) {
    const std::string_view colour = k_colours.at(i % k_colours.size());
    svg += fmt::format(R"(<polyline stroke="{}" points=")", colour);
    for (const auto& [time, value] : chart.lines[i].points) {
      svg += fmt::format("{:.1f},{:.1f} ", k_plot_left + k_plot_width * time / seconds,
                         k_plot_top + k_plot_height * (1 - value / top));
    }
    svg += "\"/>";
    legend += fmt::format(R"( <span class="key"><span style="color:{}">&#9632;</span> {}</span>)", colour,
                          html_text(chart.lines[i].label));
  }
  return fmt::format(R"(<figure><figcaption><b>{0}</b> ({1}){2}</figcaption>)"
                     R"(<svg viewBox="0 0 810 200" role="img" aria-label="{0} over time">{3}</svg></figure>)",
                     html_text(chart.title), html_text(chart.unit), legend, svg);
}

std::string duration_text(double seconds) {
  const long whole = std::lround(seconds);
  return seconds < 10   ? fmt::format("{:.1f} s", seconds)
         : whole < 120  ? fmt::format("{} s", whole)
         : whole < 3600 ? fmt::format("{} min {} s", whole / 60, whole % 60)
                        : fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

std::string html_text(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    escaped += c == '<'   ? "&lt;"
               : c == '>' ? "&gt;"
               : c == '&' ? "&amp;"
               : c == '"' ? "&quot;"
                          : std::string(1, c);
  }
  return escaped;
}

}  // namespace gpuready::report
