// Each GPU by itself, all at the same time.
#include "catalog/cause_ids.h"
#include "checks/folding.h"
#include "selftest/experiments/one_gpu.h"
#include "selftest/stages/expectations.h"
#include "selftest/stages/table.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 12> k_figure_titles{
    {{"vector-add", "Vector add"},
     {"planted-word", "Planted error caught"},
     {"memory-pattern", "Memory pattern"},
     {"device-copy", "Copy on the GPU"},
     {"host-copy", "Copies with the host"},
     {"host-to-device", "Host to GPU"},
     {"device-to-host", "GPU to host"},
     {"matmul", "Matrix product"},
     {"burn", "Burn"},
     {"burn-errors", "Burn: errors"},
     {"burn-temperature", "Burn: temperature"},
     {"burn-power", "Burn: power"}}};

GpuOrders orders_for(const TestInput& input, const Device& device, const os::Turnstile& host_link) {
  const auto& listed = input.snapshot.machine.nvml.gpus;
  const bool known_to_nvml =
      any(listed, [&](const snapshot::Gpu& gpu) { return gpu.address == device.address; });
  const auto near_cpus =
      input.options.probe.files.text(fmt::format("/sys/bus/pci/devices/{}/local_cpulist", device.address));
  return {.device = device,
          .code = input.code(),
          .sizes = input.known.size,
          .uses_bf16 = device.capability >= input.known.bf16_from,
          .nvml_index = known_to_nvml ? std::optional(device.index) : std::nullopt,
          .near_cpus = near_cpus == "" ? std::nullopt : near_cpus,
          .cublas_paths = input.options.uses_cublas ? library_paths(input, input.known.cublas) : Strings(),
          .burn = input.options.burn,
          .host_link = &host_link};
}

void add_for_device(const Device& device, report::Finding finding, std::vector<report::Finding>& findings) {
  if (device.instance) {
    for (std::string& line : finding.evidence) {
      line = fmt::format("MIG {}: {}", *device.instance, line);
    }
  }
  checks::add_for_gpu(findings, device.index, fmt::format("GPU {} ({})", device.index, device.name),
                      std::move(finding));
}

// Every value of each reading, by the GPU's model and the reading's name.
using ValuesByModel = std::map<std::pair<std::string, std::string>, std::vector<double>>;

ValuesByModel sorted_values(const std::vector<Device>& devices, const std::vector<Trial>& trials) {
  ValuesByModel values;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    for (const StepResult& step : trials[i].steps) {
      for (const Reading& reading : step.readings) {
        values[{devices[i].name, reading.name}].push_back(reading.value);
      }
    }
  }
  for (auto& entry : values) {
    std::sort(entry.second.begin(), entry.second.end());
  }
  return values;
}

class GpuJudge {
public:
  GpuJudge(const TestInput& input, ValuesByModel values, Results& results)
      : m_input(input), m_values(std::move(values)), m_results(results) {}

  // Whether it computed right. `device` gains what the worker learnt.
  bool judge(Device& device, const Trial& trial) {
    learn(device, trial);
    bool sound = true;
    Strings unrun;
    std::vector<Reading> readings;
    for (const StepResult& step : trial.steps) {
      append(readings, step.readings);
      if (step.went_wrong()) {
        m_results.measurements.push_back(Measurement::lost(step.name, device.label(), step));
        add_for_device(device, step_finding(m_input, step, ""), m_findings);
        sound = false;
      } else if (step.ending == Ending::not_reached) {
        unrun.push_back(step.name);
      }
    }
    if (!unrun.empty()) {
      m_results.report.skip(
          {cause::gpu_hardware_fault, cause::gpu_slow},
          fmt::format("after its failures, {} did not run {}", device.label(), format_list(unrun, 8)));
    }
    judge_readings(device, readings);
    return sound && !any(readings, [](const Reading& reading) { return reading.wrong.has_value(); });
  }

  void finish() { append(m_results.report.findings, std::move(m_findings)); }

private:
  void learn(Device& device, const Trial& trial) const {
    if (const auto free = parse_integer(trial.note("busy"))) {
      device.busy = true;
      device.free_memory = *free;
      m_results.report.skip({cause::gpu_hardware_fault},
                            device.label() + " is in use, so only a quarter of its free memory was tested");
    }
    for (const StepResult& step : trial.steps) {
      for (const Reading& reading : step.readings) {
        device.link_generation = std::max(device.link_generation, reading.sensors.link_generation);
      }
    }
    if (trial.note("cublas").empty() && !trial.note("cublas problem").empty()) {
      m_results.report.skip({cause::gpu_test_failed}, trial.note("cublas problem"));
    }
  }

  void judge_readings(const Device& device, const std::vector<Reading>& readings) {
    const Expectations expectations(m_input, device);
    report::Finding slow{cause::gpu_slow, report::Severity::warning, "",
                         "A speed is below the range for this GPU and link."};
    report::Finding reasons;
    Strings unjudged;
    for (const Reading& reading : readings) {
      const std::vector<double>& alike = m_values.at({device.name, reading.name});
      const Measurement& measurement = m_results.measurements.emplace_back(
          Measurement::of(reading, device.label(), expectations.range_for(reading, alike[alike.size() / 2])));
      if (reading.wrong) {
        add_for_device(device,
                       {cause::gpu_hardware_fault,
                        report::Severity::error,
                        "",
                        "It gives wrong results.",
                        {fmt::format("{}: {}", reading.name, *reading.wrong)},
                        {{fix::reset, {}}}},
                       m_findings);
      } else if (measurement.is_slow()) {
        slow.evidence.push_back(fmt::format("{} {}", reading.name, measurement.describe()));
        expectations.explain(reading, reasons);
      } else if (measurement.is_speed() && !measurement.expected) {
        unjudged.push_back(reading.name);
      } else if (measurement.expected && contains(reading.name, "host") &&
                 expectations.host_path_is_hidden(reading) &&
                 reading.value < measurement.expected->back() * m_input.known.least.host) {
        m_results.report.skip({cause::gpu_slow},
                              "copies with the host are slower than the GPU's own link allows; a virtual "
                              "machine cannot see whether the links above it were built that way");
      }
    }
    if (!slow.evidence.empty()) {
      append(slow.evidence, reasons.evidence);
      slow.values = reasons.values.empty() ? report::FixValues{{fix::unexplained, {}}} : reasons.values;
      add_for_device(device, std::move(slow), m_findings);
    }
    if (!unjudged.empty()) {
      m_results.report.skip({cause::gpu_slow}, fmt::format("no expected range is known for {} on this {}",
                                                           format_list(unjudged), device.name));
    }
  }

  const TestInput& m_input;
  ValuesByModel m_values;
  Results& m_results;
  std::vector<report::Finding> m_findings;
};

std::string figure_cell(const Measurement* measurement) {
  if (measurement == nullptr) {
    return "-";
  }
  if (measurement->status == Status::fail) {
    return measurement->is_slow() ? figure(*measurement->value) + "!" : "FAILED";
  }
  return measurement->is_speed()                  ? figure(*measurement->value)
         : measurement->name.starts_with("burn-") ? fmt::format("{:.0f}", *measurement->value)
                                                  : "ok";
}

// The unit, and the ranges that apply: more than one if the GPUs' links differ.
std::string figure_remark(const std::vector<const Measurement*>& row) {
  Strings ranges;
  const Measurement* sample = nullptr;
  for (const Measurement* each : row) {
    if (each != nullptr && each->expected) {
      add_once(ranges,
               fmt::format("{} to {}", figure(each->expected->front()), figure(each->expected->back())));
    }
    if (sample == nullptr && each != nullptr && (each->status == Status::pass || each->is_slow())) {
      sample = each;
    }
  }
  if (sample == nullptr || figure_cell(sample) == "ok") {
    return "";
  }
  return fmt::format("{}{}{}", sample->unit, ranges.empty() ? "" : ", expected " + join(ranges, " or "),
                     sample->detail.empty() ? "" : " (" + sample->detail + ")");
}

report::Section draw_figures(const std::vector<Device>& alike, const std::vector<Measurement>& measurements) {
  std::vector<Strings> rows{{""}};
  append(rows.front(), mapped(alike, [](const Device& device) { return device.label(); }));
  for (const auto& entry : k_figure_titles) {
    const auto row = mapped(alike, [&](const Device& device) {
      return first(measurements, [&](const Measurement& m) {
        return m.name == entry.first && m.subject == device.label();
      });
    });
    if (any(row, [](const Measurement* measurement) { return measurement != nullptr; })) {
      Strings& cells = rows.emplace_back(Strings{std::string(entry.second)});
      append(cells, mapped(row, figure_cell));
      cells.push_back(figure_remark(row));
    }
  }
  return {.title = alike.front().name, .drawing = rows.size() > 1 ? draw_table(rows) : Strings()};
}

}  // namespace

std::vector<Device> test_gpus(const TestInput& input, std::vector<Device> devices, Results& results) {
  input.progress(fmt::format("Testing {}", labels_of(devices)));
  const os::Turnstile host_link;
  const auto experiment_for = [&](const Device& device) {
    return gpu_experiment(orders_for(input, device, host_link), input.patience(input.known.deadline.gpu));
  };
  const std::vector<Trial> trials = run_experiments(mapped(devices, experiment_for), input.supervision);
  GpuJudge judge(input, sorted_values(devices, trials), results);
  std::vector<Device> sound;
  Strings models;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    add_once(models, devices[i].name);
    keep_log(input, replace_all(lower(devices[i].label()), " ", ""), trials[i].log, Status::pass);
    if (judge.judge(devices[i], trials[i])) {
      sound.push_back(devices[i]);
    }
  }
  judge.finish();
  for (const std::string& model : models) {
    results.report.sections.push_back(draw_figures(
        filtered(devices, [&](const Device& device) { return device.name == model; }), results.measurements));
  }
  return sound;
}

}  // namespace gpuready::selftest
