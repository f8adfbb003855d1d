#include "monitor/job_summary.h"

#include <cstring>

#include "catalog/cause_ids.h"
#include "monitor/growth.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

using Usages = std::vector<const GpuUsage*>;

std::string memory_text(double bytes) {
  constexpr double k_gibibyte = 1 << 30;
  return bytes < k_gibibyte ? fmt::format("{:.0f} MiB", bytes * 1024 / k_gibibyte)
                            : fmt::format("{:.1f} GiB", bytes / k_gibibyte);
}

std::string label_of(const GpuUsage* gpu) {
  return fmt::format("GPU {}", gpu->latest.index);
}

// The GPUs that CUDA_VISIBLE_DEVICES gives the job, and any other that it is known to have used.
Usages gpus_of(const JobRecord& job) {
  Usages gpus;
  for (const GpuUsage& gpu : job.gpus) {
    const auto names_it = [&](std::string_view entry) {
      entry = trim(entry);
      return entry == std::to_string(gpu.latest.index) || entry.starts_with("MIG-") ||
             (!entry.empty() && gpu.latest.uuid.text().starts_with(entry));
    };
    if (!job.visible_devices || gpu.used_by_descendant || any(split(*job.visible_devices, ','), names_it)) {
      gpus.push_back(&gpu);
    }
  }
  // CUDA may number unlike GPUs in another order than the driver does.
  const bool alike = all(job.gpus, [&](const GpuUsage& gpu) {
    return gpu.latest.name.text() == job.gpus[0].latest.name.text();
  });
  if (!alike && !gpus.empty() && !any(gpus, [](const GpuUsage* gpu) { return gpu->used; })) {
    for (const GpuUsage& gpu : job.gpus) {
      append(gpus, gpu.used ? Usages{&gpu} : Usages());
    }
  }
  return gpus;
}

std::string describe_use(const GpuUsage& gpu) {
  const std::string name = gpu.latest.name.text();
  if (!gpu.used) {
    return name + (gpu.is_measurable() ? ": idle" : ": the driver does not say whether it was used");
  }
  Strings parts{gpu.peak_memory == 0 ? "used" : "used, peak memory " + memory_text(gpu.peak_memory)};
  if (const auto total = gpu.baseline[Measure::memory_total]; total && gpu.peak_memory > 0) {
    parts.back() +=
        fmt::format(" of {}{}", memory_text(*total), gpu.latest.unified ? " shared with the CPU" : "");
  }
  const double seconds = std::max(gpu.seconds, 1e-3);
  if (gpu.latest[Measure::utilization]) {
    parts.push_back(gpu.peak_utilization == 0
                        ? "utilisation too brief or low to register"
                        : fmt::format("utilisation {:.0f}% (peak {:.0f}%)", 100 * gpu.busy_seconds / seconds,
                                      gpu.peak_utilization));
  }
  if (gpu.energy > 0) {
    const double watt_hours = gpu.energy / 3600;
    parts.push_back(fmt::format("energy {} ({:.0f} W)",
                                watt_hours < 1000
                                    ? fmt::format("{:.{}f} Wh", watt_hours, watt_hours < 10 ? 2 : 0)
                                    : fmt::format("{:.1f} kWh", watt_hours / 1000),
                                gpu.energy / seconds));
  }
  if (gpu.latest[Measure::throttle_reasons]) {
    parts.push_back(gpu.slowed_seconds > 0
                        ? fmt::format("throttled {:.0f}% of the time", 100 * gpu.slowed_seconds / seconds)
                    : gpu.power_capped_seconds > 0 ? fmt::format("at its power limit {:.0f}% of the time",
                                                                 100 * gpu.power_capped_seconds / seconds)
                                                   : "not throttled");
  }
  return name + ": " + join(parts, ", ");
}

void judge_idleness(const JobRecord& job, const Usages& gpus, report::Report& report) {
  constexpr double k_longest_blind_spell = 1.5;
  const Usages idle = filtered(gpus, [](const GpuUsage* gpu) { return !gpu->used; });
  const bool none_used = idle.size() == gpus.size();
  const bool blind = any(idle, [&](const GpuUsage* gpu) {
    return !gpu->is_measurable() ||
           std::max(gpu->longest_gap, job.end - gpu->latest.time) > k_longest_blind_spell;
  });
  if (job.unmeasured || blind) {
    report.skip({cause::gpu_unused}, "GPU use was not measured: " +
                                         job.unmeasured.value_or("the driver did not report it throughout"));
    return;
  }
  // A job that failed has its own reason for not getting that far.
  if ((job.exit.status != 0 && job.exit.interruption == 0) || (idle.empty() && !none_used)) {
    return;
  }
  if (!none_used) {
    report.add({cause::gpu_unused,
                report::Severity::note,
                format_list(mapped(idle, label_of), 8),
                fmt::format("{} of the job's {} GPUs sat idle.", idle.size(), gpus.size()),
                {},
                {{fix::some, {}}}});
    return;
  }
  report::Finding finding{cause::gpu_unused, report::Severity::warning,
                          gpus.empty() ? "this job" : format_list(mapped(idle, label_of), 8),
                          fmt::format("In {}, the job put nothing on a GPU of this machine.",
                                      report::duration_text(job.end - job.start))};
  if (gpus.empty()) {
    finding.evidence.push_back(fmt::format("CUDA_VISIBLE_DEVICES={} hides every GPU",
                                           shell_quote(job.visible_devices.value_or(""))));
  }
  if (any(idle, [](const GpuUsage* gpu) { return !gpu->baseline.processes().empty(); })) {
    finding.evidence.emplace_back(
        "Processes that were there before the job do not count, even if it sent them work");
  }
  report.add(std::move(finding));
}

void judge_growth(const Usages& gpus, MemoryEnd end, report::Report& report) {
  std::optional<MemoryGrowth> shown;
  Usages growing;
  for (const GpuUsage* gpu : gpus) {
    if (const auto growth =
            find_growth(gpu->history.points(), gpu->baseline[Measure::memory_free].value_or(0), end)) {
      shown = shown && shown->steps >= growth->steps ? shown : growth;
      growing.push_back(gpu);
    }
  }
  if (!shown) {
    return;
  }
  const std::string_view ending = end == MemoryEnd::ran_out ? "until it ran out" : "without levelling off";
  report.add(
      {cause::gpu_memory_growing, report::Severity::warning, format_list(mapped(growing, label_of), 8),
       shown->steps > 0
           ? fmt::format("Memory rose in {} equal steps of {}, to {}, {}. It looks as if a model of that "
                         "size is loaded again and again.",
                         shown->steps, memory_text(shown->step_size), memory_text(shown->peak), ending)
           : fmt::format("Memory rose in one climb, to {} in {}, {}. Either many copies of a model are "
                         "loaded, or one is too large.",
                         memory_text(shown->peak), report::duration_text(shown->seconds), ending)});
}

void judge_health(const Usages& gpus, report::Report& report) {
  for (const GpuUsage* gpu : gpus) {
    const report::FixValues values{{fix::index, {std::to_string(gpu->latest.index)}}, {fix::reset, {}}};
    if (gpu->used && gpu->slowed_seconds > 0.05 * gpu->seconds) {
      report.add(
          {cause::gpu_throttled,
           report::Severity::warning,
           label_of(gpu),
           fmt::format("Heat or a power brake lowered its clocks for {} of the job's {}.",
                       report::duration_text(gpu->slowed_seconds), report::duration_text(gpu->seconds)),
           {},
           values});
    }
    if (gpu->baseline.problem.text().empty() && !gpu->latest.problem.text().empty()) {
      report.add({cause::gpu_hardware_fault,
                  report::Severity::warning,
                  label_of(gpu),
                  "It stopped answering during the job.",
                  {gpu->latest.problem.text()},
                  values});
    }
  }
}

void add_measurements(report::Finding& finding, const JobRecord& job, const Usages& gpus) {
  const auto fullest = std::min_element(gpus.begin(), gpus.end(), [](const GpuUsage* a, const GpuUsage* b) {
    return a->baseline[Measure::memory_free].value_or(0) - a->peak_memory <
           b->baseline[Measure::memory_free].value_or(0) - b->peak_memory;
  });
  if (finding.id.text().starts_with("gpu-") && contains(finding.id.text(), "memory") &&
      fullest != gpus.end() && !job.unmeasured) {
    const GpuUsage& gpu = **fullest;
    const double others = gpu.baseline[Measure::memory_used].value_or(0);
    finding.evidence.push_back(
        fmt::format("Measured on {}: the job's peak was {}, and {} was in use before it started",
                    label_of(&gpu), memory_text(gpu.peak_memory), memory_text(others)));
    // The message itself may have had no numbers to show this.
    if (finding.id == cause::gpu_out_of_memory && !finding.values.contains(fix::figures) &&
        others > 0.3 * gpu.baseline[Measure::memory_total].value_or(0)) {
      finding.id = cause::gpu_memory_held_by_others;
      finding.summary =
          fmt::format("The job ran out of memory on a GPU of which others held {}.", memory_text(others));
    }
    finding.values.try_emplace(fix::figures);
  }
  if (finding.id == cause::host_out_of_memory && job.kernel_killed == true) {
    finding.evidence.emplace_back(
        "Measured: the kernel did kill a process for want of memory during the job");
  } else if (finding.values.contains(fix::inferred) && job.kernel_killed == false) {
    finding.severity = report::Severity::warning;
    finding.evidence.emplace_back(
        "Measured: this machine's kernel killed nothing for want of memory, so it may have been a scheduler "
        "or a person");
  }
}

std::string describe_end(const JobRecord& job) {
  const std::string duration = report::duration_text(job.end - job.start);
  return job.exit.signal != 0 ? fmt::format("gpuready: the job was ended by signal {} ({}) after {}.",
                                            job.exit.signal, strsignal(job.exit.signal), duration)
         : job.exit.status != 0
             ? fmt::format("gpuready: the job failed with status {} after {}.", job.exit.status, duration)
             : fmt::format("gpuready: the job succeeded in {}.", duration);
}

}  // namespace

report::Report summarize_job(const JobRecord& job, std::vector<report::Finding> explained) {
  const Usages gpus = gpus_of(job);
  report::Report report{.sections = {{}},
                        .findings = std::move(explained),
                        .success = describe_end(job),
                        .failure = describe_end(job)};
  for (const GpuUsage* gpu : gpus) {
    if (gpu->used || !job.unmeasured) {
      report.sections.back().rows.push_back({label_of(gpu), describe_use(*gpu)});
    }
  }
  for (report::Finding& finding : report.findings) {
    add_measurements(finding, job, gpus);
  }
  const bool ran_out = report.has_finding(cause::gpu_out_of_memory) && job.exit.status != 0;
  judge_growth(gpus, ran_out ? MemoryEnd::ran_out : MemoryEnd::sufficed, report);
  judge_idleness(job, gpus, report);
  judge_health(gpus, report);
  return report;
}

report::Section memory_sparklines(const JobRecord& job) {
  constexpr std::size_t k_columns = 48;
  report::Section section;
  for (const GpuUsage* gpu :
       filtered(gpus_of(job), [](const GpuUsage* gpu) { return gpu->peak_memory > 0; })) {
    const std::vector<double> levels =
        mapped(gpu->history.thinned(k_columns), [](const UsagePoint& point) { return point.memory; });
    section.drawing.push_back(fmt::format("{}  memory |{}| 0 to {}", label_of(gpu),
                                          report::sparkline(levels, gpu->peak_memory),
                                          memory_text(gpu->peak_memory)));
  }
  return section;
}

std::vector<report::Chart> job_charts(const JobRecord& job) {
  struct Plot {
    report::Chart chart;
    Measure measure;
    double UsagePoint::*value;
    std::optional<Measure> limit;
    double unit = 1;
  };
  const std::vector<Plot> plots{{{"The job's GPU memory", "GiB"},
                                 Measure::memory_used,
                                 &UsagePoint::memory,
                                 Measure::memory_total,
                                 1 << 30},
                                {{"Utilisation", "%", 100}, Measure::utilization, &UsagePoint::utilization},
                                {{"Power", "W"}, Measure::power, &UsagePoint::power, Measure::power_limit},
                                {{"Temperature", "°C"}, Measure::temperature, &UsagePoint::temperature}};
  std::vector<report::Chart> charts;
  for (Plot plot : plots) {
    for (const GpuUsage* gpu : filtered(
             gpus_of(job), [&](const GpuUsage* gpu) { return gpu->baseline[plot.measure].has_value(); })) {
      plot.chart.lines.push_back(
          {label_of(gpu), mapped(gpu->history.thinned(700), [&](const UsagePoint& point) {
             return std::pair(point.time, point.*plot.value / plot.unit);
           })});
      if (plot.limit && gpu->baseline[*plot.limit]) {
        plot.chart.limit = std::max(plot.chart.limit.value_or(0), *gpu->baseline[*plot.limit] / plot.unit);
      }
    }
    if (!plot.chart.lines.empty()) {
      charts.push_back(std::move(plot.chart));
    }
  }
  return charts;
}

}  // namespace gpuready::monitor
