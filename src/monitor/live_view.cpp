#include "monitor/live_view.h"

#include "report/charts.h"
#include "util/message.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::monitor {
namespace {

constexpr std::size_t k_max_history = 400;

std::string figure_text(const GpuReading& gpu, Measure measure, std::string_view unit) {
  return gpu[measure] ? fmt::format("{:.0f}{}", *gpu[measure], unit) : tr("n/a");
}

std::string memory_figures(const GpuReading& gpu) {
  return gpu[Measure::memory_used]
             ? fmt::format("{:.1f} / {:.1f} GiB", *gpu[Measure::memory_used] / (1 << 30),
                           *gpu[Measure::memory_total] / (1 << 30))
             : tr("n/a");
}

std::string headline(const GpuReading& gpu) {
  Strings parts{tr("GPU {index}", gpu.index), gpu.name.text(), gpu.problem.text()};
  std::erase(parts, "");
  if (gpu[Measure::temperature]) {
    parts.push_back(figure_text(gpu, Measure::temperature, " C"));
  }
  if (const auto power = gpu[Measure::power], limit = gpu[Measure::power_limit]; power) {
    parts.push_back(limit ? tr("{power:.0f} W of {limit:.0f} W", *power, *limit)
                          : fmt::format("{:.0f} W", *power));
  }
  if (gpu.is_throttled()) {
    parts.push_back(tr("THROTTLED"));
  } else if (gpu.is_power_capped()) {
    parts.push_back(tr("at its power limit"));
  }
  if (gpu.is_unified) {
    parts.push_back(tr("memory shared with the CPU"));
  }
  return join(parts, "  ");
}

std::string truncated(const std::string& line, std::size_t columns) {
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

void LiveView::add(const GpuSample& sample) {
  m_latest = sample;
  m_recent.resize(sample.size());
  std::vector<unsigned> unnamed;
  for (const GpuReading& gpu : sample) {
    Recent& recent = m_recent.at(gpu.index);
    recent.utilization.push_back(gpu[Measure::utilization].value_or(0));
    recent.memory.push_back(gpu[Measure::memory_used].value_or(0));
    if (recent.memory.size() > k_max_history) {
      recent.utilization.pop_front();
      recent.memory.pop_front();
    }
    for (const GpuProcess& process : gpu.processes()) {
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
    return {fmt::format("{}  {:>4}  {}  {}", tr("GPU {index}", gpu.index),
                        figure_text(gpu, Measure::utilization, "%"), memory_figures(gpu),
                        tr_plural("{count} process", "{count} processes", gpu.processes().size()))};
  }
  const auto graph = [&](const std::string& label, const std::string& figure,
                         const std::deque<double>& values, double top) {
    const std::string lead = fmt::format("  {:<7}{:>17}  ", label, figure);
    const auto shown =
        static_cast<std::ptrdiff_t>(std::min(values.size(), columns - std::min(columns, lead.size())));
    return lead + report::sparkline({values.end() - shown, values.end()}, top);
  };
  const Recent& recent = m_recent.at(gpu.index);
  Strings drawn{
      headline(gpu), graph(tr("use"), figure_text(gpu, Measure::utilization, "%"), recent.utilization, 100),
      graph(tr("memory"), memory_figures(gpu), recent.memory, gpu[Measure::memory_total].value_or(0))};
  std::vector<GpuProcess> processes(gpu.processes().begin(), gpu.processes().end());
  std::stable_sort(processes.begin(), processes.end(),
                   [](const auto& a, const auto& b) { return a.memory > b.memory; });
  for (const GpuProcess& process : processes) {
    const std::string name = process.name.text();
    drawn.push_back(
        fmt::format("  {:<12}{:>12}  {}", tr("pid {id}", process.id),
                    process.memory ? format_bytes(static_cast<std::uint64_t>(*process.memory)) : tr("n/a"),
                    name.empty() ? tr("(the host's id; its name cannot be seen from here)") : name));
  }
  if (drawn.size() > rows) {
    const std::size_t hidden = drawn.size() - rows + 1;
    drawn.resize(rows);
    if (rows > 3) {
      drawn.back() =
          fmt::format("  {}", tr_plural("and {count} more process", "and {count} more processes", hidden));
    }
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
    drawn.push_back(tr("Using CUDA in this container: {processes}", format_list(m_local_processes)));
  }
  drawn.resize(std::min(drawn.size(), rows));
  return mapped(drawn, [&](const std::string& line) { return truncated(line, columns); });
}

}  // namespace gpuready::monitor
