#include "monitor/live_view.h"

#include "monitor/usage.h"
#include "report/charts.h"
#include "util/message.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::monitor {
namespace {

constexpr std::size_t k_longest_history = 400;

std::string figure_text(const GpuReading& gpu, Measure measure, std::string_view unit) {
  return gpu[measure] ? fmt::format("{:.0f}{}", *gpu[measure], unit) : "n/a";
}

std::string memory_figures(const GpuReading& gpu) {
  return gpu[Measure::memory_used]
             ? fmt::format("{:.1f} / {:.1f} GiB", *gpu[Measure::memory_used] / (1 << 30),
                           *gpu[Measure::memory_total] / (1 << 30))
             : "n/a";
}

std::string headline(const GpuReading& gpu) {
  Strings parts{fmt::format("GPU {}", gpu.index), gpu.name.text(), gpu.problem.text()};
  parts.push_back(gpu[Measure::temperature] ? figure_text(gpu, Measure::temperature, " C") : "");
  parts.push_back(gpu[Measure::power] ? figure_text(gpu, Measure::power, " W") : "");
  parts.back() += gpu[Measure::power] && gpu[Measure::power_limit]
                      ? figure_text(gpu, Measure::power_limit, " W").insert(0, " of ")
                      : "";
  const auto reasons = static_cast<std::uint64_t>(gpu[Measure::throttle_reasons].value_or(0));
  parts.emplace_back(!snapshot::throttling_faults(reasons).empty() ? "THROTTLED"
                     : (reasons & nvidia::nvml::k_power_cap) != 0  ? "at its power limit"
                                                                   : "");
  parts.emplace_back(gpu.unified ? "memory shared with the CPU" : "");
  std::erase(parts, "");
  return join(parts, "  ");
}

std::string fitted(const std::string& line, std::size_t columns) {
  std::string text = printable(line);
  while (display_width(text) > columns) {
    while ((text.back() & 0xC0) == 0x80) {
      text.pop_back();
    }
    text.pop_back();
  }
  return text;
}

}  // namespace

Measures LiveView::measures() {
  return measures_of({Measure::memory_used, Measure::utilization, Measure::power, Measure::power_limit,
                      Measure::temperature, Measure::throttle_reasons, Measure::processes});
}

void LiveView::add(const GpuSample& sample) {
  m_latest = sample;
  m_recent.resize(sample.size());
  std::vector<unsigned> unnamed;
  for (const GpuReading& gpu : sample) {
    Recent& recent = m_recent.at(gpu.index);
    recent.utilization.push_back(gpu[Measure::utilization].value_or(0));
    recent.memory.push_back(gpu[Measure::memory_used].value_or(0));
    if (recent.memory.size() > k_longest_history) {
      recent.utilization.pop_front();
      recent.memory.pop_front();
    }
    for (const GpuProcessUse& process : gpu.processes()) {
      if (process.name.text().empty()) {
        unnamed.push_back(process.id);
      }
    }
  }
  if (unnamed != m_unnamed) {
    m_unnamed = unnamed;
    m_local_processes = unnamed.empty() ? Strings() : local_cuda_processes();
  }
}

Strings LiveView::draw_gpu(const GpuReading& gpu, std::size_t columns, std::size_t rows) const {
  if (rows < 3) {
    return {fmt::format("GPU {}  {:>4}  {}  {}", gpu.index, figure_text(gpu, Measure::utilization, "%"),
                        memory_figures(gpu), counted(gpu.processes().size(), "process", "processes"))};
  }
  const auto graph = [&](const std::string& label, const std::string& figure,
                         const std::deque<double>& values, double top) {
    const std::string lead = fmt::format("  {:<7}{:>17}  ", label, figure);
    const auto shown =
        static_cast<std::ptrdiff_t>(std::min(values.size(), columns - std::min(columns, lead.size())));
    return lead + report::sparkline({values.end() - shown, values.end()}, top);
  };
  const Recent& recent = m_recent.at(gpu.index);
  Strings drawn{headline(gpu),
                graph("use", figure_text(gpu, Measure::utilization, "%"), recent.utilization, 100),
                graph("memory", memory_figures(gpu), recent.memory, gpu[Measure::memory_total].value_or(0))};
  std::vector<GpuProcessUse> processes(gpu.processes().begin(), gpu.processes().end());
  std::stable_sort(processes.begin(), processes.end(),
                   [](const auto& a, const auto& b) { return a.memory > b.memory; });
  for (const GpuProcessUse& process : processes) {
    const std::string name = process.name.text();
    drawn.push_back(
        fmt::format("  {:<12}{:>12}  {}", fmt::format("pid {}", process.id),
                    process.memory ? format_bytes(static_cast<std::uint64_t>(*process.memory)) : "n/a",
                    name.empty() ? "(the host's id; its name cannot be seen from here)" : name));
  }
  if (drawn.size() > rows) {
    const std::size_t hidden = drawn.size() - rows + 1;
    drawn.resize(rows);
    drawn.back() = rows > 3 ? "  and " + counted(hidden, "more process", "more processes") : drawn.back();
  }
  return drawn;
}

Strings LiveView::draw(std::size_t columns, std::size_t rows) const {
  Strings drawn;
  const std::size_t spare = rows - std::min<std::size_t>(rows, m_local_processes.empty() ? 0 : 1);
  for (const GpuReading& gpu : m_latest) {
    append(drawn, draw_gpu(gpu, columns, spare / m_latest.size()));
  }
  if (!m_local_processes.empty()) {
    drawn.push_back("Using CUDA in this container: " + format_list(m_local_processes));
  }
  drawn.resize(std::min(drawn.size(), rows));
  return mapped(drawn, [&](const std::string& line) { return fitted(line, columns); });
}

}  // namespace gpuready::monitor
