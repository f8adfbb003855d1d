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

// 1, 2 or 5 times a power of ten, giving at most six ticks.
double tick_spacing(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 5)));
  for (const double factor : {1, 2, 5}) {
    if (range / 5 / power <= factor) {
      return power * factor;
    }
  }
  return power * 10;
}

double height_of(double value, double bottom, double top) {
  return k_plot_top + k_plot_height * (top - value) / (top - bottom);
}

// The seconds in the unit of the time axis.
double time_unit(double seconds) {
  if (seconds > 3 * 3600) {
    return 3600;
  }
  return seconds > 300 ? 60 : 1;
}

std::string time_label(double amount, double unit) {
  if (unit > 60) {
    return tr("{hours:g} h", amount);
  }
  return unit > 1 ? tr("{minutes:g} min", amount) : tr("{seconds:g} s", amount);
}

// untranslated: SVG
std::string svg_axes(double seconds, double bottom, double top) {
  std::string svg;
  const double step = tick_spacing(top - bottom);
  for (auto tick = static_cast<int>(bottom / step); tick * step <= top; ++tick) {
    const double y = height_of(tick * step, bottom, top);
    svg += fmt::format(
        R"(<path class="grid" d="M{} {:.1f}h{}"/><text x="{}" y="{:.1f}" text-anchor="end">{:g}</text>)",
        k_plot_left, y, k_plot_width, k_plot_left - 8, y + 4, tick * step);
  }
  const double unit = time_unit(seconds);
  const double interval = tick_spacing(seconds / unit);
  for (int tick = 0; tick * interval * unit <= seconds; ++tick) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)",
                       k_plot_left + k_plot_width * tick * interval * unit / seconds,
                       k_plot_top + k_plot_height + 20, escape_html(time_label(tick * interval, unit)));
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

// untranslated: SVG
std::string render_svg(const Chart& chart) {
  constexpr std::array<std::string_view, 8> k_colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                                      "#e69f00", "#56b4e9", "#8c564b", "#777777"};
  double seconds = 0.1;
  double top = chart.limit.value_or(1);
  double bottom = 0;
  for (const ChartLine& line : chart.lines) {
    for (const auto& [time, value] : line.points) {
      seconds = std::max(seconds, time);
      top = std::max(top, value);
      bottom = std::min(bottom, value);
    }
  }
  top *= 1.04;
  std::string svg = svg_axes(seconds, bottom, top);
  std::string legend;
  if (chart.limit) {
    svg += fmt::format(R"(<path class="limit" d="M{} {:.1f}h{}"/>)", k_plot_left,
                       height_of(*chart.limit, bottom, top), k_plot_width);
  }
  for (std::size_t i = 0; i < chart.lines.size(); ++i) {
    const std::string_view colour = k_colours.at(i % k_colours.size());
    svg += fmt::format(R"(<polyline stroke="{}" points=")", colour);
    for (const auto& [time, value] : chart.lines[i].points) {
      svg += fmt::format("{:.1f},{:.1f} ", k_plot_left + k_plot_width * time / seconds,
                         height_of(value, bottom, top));
    }
    svg += "\"/>";
    legend += fmt::format(R"( <span class="key"><span style="color:{}">&#9632;</span> {}</span>)", colour,
                          escape_html(chart.lines[i].label));
  }
  return fmt::format(R"(<figure><figcaption><b>{0}</b> ({1}){2}</figcaption>)"
                     R"(<svg viewBox="0 0 810 200" role="img" aria-label="{4}">{3}</svg></figure>)",
                     escape_html(chart.title), escape_html(chart.unit), legend, svg,
                     escape_html(tr("{quantity} over time", chart.title)));
}

std::string duration_text(double seconds) {
  const long whole = std::lround(seconds);
  if (seconds < 10) {
    return tr("{seconds:.1f} s", seconds);
  }
  if (whole < 120) {
    return tr("{seconds} s", whole);
  }
  if (whole < 3600) {
    return tr("{minutes} min {seconds} s", whole / 60, whole % 60);
  }
  return tr("{hours} h {minutes} min", whole / 3600, whole % 3600 / 60);
}

std::string escape_html(std::string_view text) {
  std::string escaped = replace_all(printable(text), "&", "&amp;");
  escaped = replace_all(replace_all(escaped, "<", "&lt;"), ">", "&gt;");
  return replace_all(escaped, "\"", "&quot;");
}

}  // namespace gpuready::report
