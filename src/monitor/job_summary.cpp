#include "monitor/job_summary.h"

#include <cstring>

#include "catalog/cause_ids.h"
#include "monitor/memory_growth.h"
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
  return tr("GPU {index}", gpu->latest.index);
}

std::string labels_of(const Usages& gpus) {
  return format_list(mapped(gpus, label_of), 8);
}

double free_before_job(const GpuUsage& gpu) {
  return gpu.baseline[Measure::memory_free].value_or(0);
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
  // If the models differ, CUDA may number the GPUs in another order than NVML does.
  const bool same_model = all(job.gpus, [&](const GpuUsage& gpu) {
    return gpu.latest.name.text() == job.gpus[0].latest.name.text();
  });
  if (!same_model && !gpus.empty() && !any(gpus, [](const GpuUsage* gpu) { return gpu->used; })) {
    for (const GpuUsage& gpu : job.gpus) {
      if (gpu.used) {
        gpus.push_back(&gpu);
      }
    }
  }
  return gpus;
}

std::string describe_peak_memory(const GpuUsage& gpu) {
  const std::string peak = memory_text(gpu.peak_memory);
  const auto total = gpu.baseline[Measure::memory_total];
  if (!total) {
    return tr("peak memory {peak}", peak);
  }
  return gpu.latest.is_unified
             ? tr("peak memory {peak} of {total} shared with the CPU", peak, memory_text(*total))
             : tr("peak memory {peak} of {total}", peak, memory_text(*total));
}

std::string energy_text(double joules) {
  const double watt_hours = joules / 3600;
  if (watt_hours >= 1000) {
    return fmt::format("{:.1f} kWh", watt_hours / 1000);
  }
  return fmt::format("{:.{}f} Wh", watt_hours, watt_hours < 10 ? 2 : 0);
}

std::string describe_use(const GpuUsage& gpu) {
  const std::string name = gpu.latest.name.text();
  if (!gpu.used) {
    return gpu.is_measurable() ? tr("{gpu}: idle", name)
                               : tr("{gpu}: the driver does not say whether it was used", name);
  }
  const double seconds = std::max(gpu.seconds, 1e-3);
  Strings parts{tr("used")};
  if (gpu.peak_memory > 0) {
    parts.push_back(describe_peak_memory(gpu));
  }
  if (gpu.latest[Measure::utilization]) {
    parts.push_back(gpu.peak_utilization == 0 ? tr("utilisation too brief or low to register")
                                              : tr("utilisation {mean:.0f}% (peak {peak:.0f}%)",
                                                   100 * gpu.busy_seconds / seconds, gpu.peak_utilization));
  }
  if (gpu.energy > 0) {
    parts.push_back(tr("energy {energy} ({power:.0f} W)", energy_text(gpu.energy), gpu.energy / seconds));
  }
  if (gpu.throttled_seconds > 0) {
    parts.push_back(tr("throttled {share:.0f}% of the time", 100 * gpu.throttled_seconds / seconds));
  } else if (gpu.power_capped_seconds > 0) {
    parts.push_back(
        tr("at its power limit {share:.0f}% of the time", 100 * gpu.power_capped_seconds / seconds));
  } else if (gpu.latest[Measure::throttle_reasons]) {
    parts.push_back(tr("not throttled"));
  }
  return name + ": " + join(parts, ", ");
}

void judge_idleness(const JobRecord& job, const Usages& gpus, Report& report) {
  constexpr double k_max_gap_seconds = 1.5;
  const Usages idle = filtered(gpus, [](const GpuUsage* gpu) { return !gpu->used; });
  const bool none_used = idle.size() == gpus.size();
  const bool has_gap = any(idle, [&](const GpuUsage* gpu) {
    return !gpu->is_measurable() ||
           std::max(gpu->longest_gap, job.exit.time - gpu->latest.time) > k_max_gap_seconds;
  });
  if (job.why_unmeasured || has_gap) {
    const std::string reason = job.why_unmeasured.value_or(tr("the driver did not report it throughout"));
    report.skip({cause::gpu_unused}, tr("GPU use was not measured: {reason}", reason));
    return;
  }
  // A job that failed may have ended before it reached the GPU.
  if ((job.exit.status != 0 && job.exit.interruption == 0) || (idle.empty() && !none_used)) {
    return;
  }
  if (!none_used) {
    report.add({cause::gpu_unused,
                Severity::note,
                labels_of(idle),
                tr("{idle} of the job's {total} GPUs sat idle.", idle.size(), gpus.size()),
                {},
                {{fix::some, {}}}});
    return;
  }
  Finding finding{cause::gpu_unused, Severity::warning, gpus.empty() ? tr("this job") : labels_of(idle),
                  tr("In {duration}, the job put nothing on a GPU of this machine.",
                     report::duration_text(job.exit.time - job.start))};
  if (gpus.empty()) {
    finding.evidence.push_back(
        tr("CUDA_VISIBLE_DEVICES={value} hides every GPU", shell_quote(job.visible_devices.value_or(""))));
  }
  if (any(idle, [](const GpuUsage* gpu) { return !gpu->baseline.processes().empty(); })) {
    finding.evidence.push_back(
        tr("Processes that were there before the job do not count, even if it sent them work"));
  }
  report.add(std::move(finding));
}

std::string describe_growth(const MemoryGrowth& growth, MemoryOutcome outcome) {
  const std::string step = memory_text(growth.step_size);
  const std::string peak = memory_text(growth.peak);
  if (growth.steps == 0) {
    return tr(
        "Memory rose in one climb, to {peak} in {duration}, until it ran out. Either many copies of a model "
        "are loaded, or one is too large.",
        peak, report::duration_text(growth.seconds));
  }
  return join_sentences(
      {outcome == MemoryOutcome::ran_out
           ? tr_plural("Memory rose in {count} step of {step}, to {peak}, until it ran out.",
                       "Memory rose in {count} equal steps of {step}, to {peak}, until it ran out.",
                       growth.steps, step, peak)
           : tr_plural("Memory rose in {count} step of {step}, to {peak}, without levelling off.",
                       "Memory rose in {count} equal steps of {step}, to {peak}, without levelling off.",
                       growth.steps, step, peak),
       tr("It looks as if a model of that size is loaded again and again.")});
}

void judge_growth(const Usages& gpus, MemoryOutcome outcome, Report& report) {
  std::optional<MemoryGrowth> most_steps;
  Usages growing;
  for (const GpuUsage* gpu : gpus) {
    if (const auto growth = find_growth(gpu->history.points(), free_before_job(*gpu), outcome)) {
      if (!most_steps || growth->steps > most_steps->steps) {
        most_steps = growth;
      }
      growing.push_back(gpu);
    }
  }
  if (most_steps) {
    report.add({cause::gpu_memory_growing, Severity::warning, labels_of(growing),
                describe_growth(*most_steps, outcome)});
  }
}

void judge_health(const Usages& gpus, Report& report) {
  for (const GpuUsage* gpu : gpus) {
    const report::FixValues values{{fix::index, {std::to_string(gpu->latest.index)}}, {fix::reset, {}}};
    if (gpu->used && gpu->throttled_seconds > 0.05 * gpu->seconds) {
      report.add({cause::gpu_throttled,
                  Severity::warning,
                  label_of(gpu),
                  tr("Heat or a power brake lowered its clocks for {throttled} of the job's {duration}.",
                     report::duration_text(gpu->throttled_seconds), report::duration_text(gpu->seconds)),
                  {},
                  values});
    }
    if (gpu->baseline.problem.text().empty() && !gpu->latest.problem.text().empty()) {
      report.add({cause::gpu_hardware_fault,
                  Severity::warning,
                  label_of(gpu),
                  tr("It stopped answering during the job."),
                  {gpu->latest.problem.text()},
                  values});
    }
  }
}

void add_measurements(Finding& finding, const JobRecord& job, const Usages& gpus) {
  const auto fullest = std::min_element(gpus.begin(), gpus.end(), [](const GpuUsage* a, const GpuUsage* b) {
    return free_before_job(*a) - a->peak_memory < free_before_job(*b) - b->peak_memory;
  });
  const std::vector<report::CauseId> memory_causes{cause::gpu_out_of_memory, cause::gpu_memory_fragmented,
                                                   cause::gpu_memory_held_by_others};
  if (has(memory_causes, finding.id) && fullest != gpus.end() && !job.why_unmeasured) {
    const GpuUsage& gpu = **fullest;
    const double others = gpu.baseline[Measure::memory_used].value_or(0);
    finding.evidence.push_back(
        tr("Measured on GPU {index}: the job's peak was {peak}, and {other} was in use before it started",
           gpu.latest.index, memory_text(gpu.peak_memory), memory_text(others)));
    // If the error message had no figures, only our measurement can show that others held the memory.
    if (finding.id == cause::gpu_out_of_memory && !finding.values.contains(fix::figures) &&
        others > 0.3 * gpu.baseline[Measure::memory_total].value_or(0)) {
      finding.id = cause::gpu_memory_held_by_others;
      finding.summary =
          tr("The job ran out of memory on a GPU of which others held {size}.", memory_text(others));
    }
    finding.values.try_emplace(fix::figures);
  }
  if (finding.id == cause::host_out_of_memory && job.had_oom_kill == true) {
    finding.evidence.push_back(
        tr("Measured: the kernel did kill a process for want of memory during the job"));
  } else if (finding.values.contains(fix::inferred) && job.had_oom_kill == false) {
    finding.severity = Severity::warning;
    finding.evidence.push_back(
        tr("Measured: this machine's kernel killed nothing for want of memory, so it may have been a "
           "scheduler or a person"));
  }
}

std::string describe_exit(const JobRecord& job) {
  const std::string duration = report::duration_text(job.exit.time - job.start);
  if (job.was_stopped) {
    return tr("gpuready: the job could not go on, and was ended after {duration}.", duration);
  }
  if (job.exit.signal != 0) {
    return tr("gpuready: the job was ended by signal {number} ({name}) after {duration}.", job.exit.signal,
              strsignal(job.exit.signal), duration);
  }
  if (job.exit.status != 0) {
    return tr("gpuready: the job failed with status {status} after {duration}.", job.exit.status, duration);
  }
  return tr("gpuready: the job succeeded in {duration}.", duration);
}

}  // namespace

Report summarize_job(const JobRecord& job, std::vector<Finding> explained) {
  const Usages gpus = gpus_of(job);
  Report report{.sections = {{}},
                .findings = std::move(explained),
                .success = describe_exit(job),
                .failure = describe_exit(job)};
  for (const GpuUsage* gpu : gpus) {
    if (gpu->used || !job.why_unmeasured) {
      report.sections.back().rows.push_back({label_of(gpu), describe_use(*gpu)});
    }
  }
  for (Finding& finding : report.findings) {
    add_measurements(finding, job, gpus);
  }
  if (job.exit.status == 0 && !job.was_stopped && report.has_finding(cause::loss_not_finite)) {
    report.failure = tr("gpuready: the job ended with status 0 after {duration}, but its training failed.",
                        report::duration_text(job.exit.time - job.start));
  }
  const bool ran_out = report.has_finding(cause::gpu_out_of_memory) && job.exit.status != 0;
  judge_growth(gpus, ran_out ? MemoryOutcome::ran_out : MemoryOutcome::enough, report);
  judge_idleness(job, gpus, report);
  judge_health(gpus, report);
  return report;
}

Strings memory_sparklines(const JobRecord& job) {
  constexpr std::size_t k_columns = 48;
  const Usages gpus = filtered(gpus_of(job), [](const GpuUsage* gpu) { return gpu->peak_memory > 0; });
  return mapped(gpus, [](const GpuUsage* gpu) {
    const auto levels =
        mapped(gpu->history.downsampled(k_columns), [](const UsagePoint& point) { return point.memory; });
    return tr("GPU {index}  memory |{graph}| 0 to {peak}", gpu->latest.index,
              report::sparkline(levels, gpu->peak_memory), memory_text(gpu->peak_memory));
  });
}

std::vector<report::Chart> job_charts(const JobRecord& job) {
  struct Plot {
    report::Chart chart;
    Measure measure;
    double UsagePoint::*value;
    std::optional<Measure> limit;
    double unit = 1;
  };
  const std::vector<Plot> plots{
      {{tr("The job's GPU memory"), "GiB"},
       Measure::memory_used,
       &UsagePoint::memory,
       Measure::memory_total,
       1 << 30},
      {{tr("Utilisation"), "%", 100}, Measure::utilization, &UsagePoint::utilization},
      {{tr("Power"), "W"}, Measure::power, &UsagePoint::power, Measure::power_limit},
      {{tr("Temperature"), "°C"}, Measure::temperature, &UsagePoint::temperature}};
  std::vector<report::Chart> charts;
  for (Plot plot : plots) {
    for (const GpuUsage* gpu : filtered(
             gpus_of(job), [&](const GpuUsage* gpu) { return gpu->baseline[plot.measure].has_value(); })) {
      plot.chart.lines.push_back(
          {label_of(gpu), mapped(gpu->history.downsampled(700), [&](const UsagePoint& point) {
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
