// The `gpus` stage: tests each GPU by itself, all at the same time.
#include "catalog/cause_ids.h"
#include "checks/folding.h"
#include "os/process_mutex.h"
#include "selftest/experiments/one_gpu.h"
#include "selftest/stages/expected_speeds.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

GpuTestConfig config_for(const TestInput& input, const Device& device, const os::ProcessMutex& host_link) {
  const auto& listed = input.snapshot.machine.nvml.gpus;
  const bool known_to_nvml =
      any(listed, [&](const snapshot::Gpu& gpu) { return gpu.address == device.address; });
  const auto near_cpus =
      input.options.probe.files.text(fmt::format("/sys/bus/pci/devices/{}/local_cpulist", device.address));
  return {.device = device,
          .code = input.code(),
          .sizes = input.data.size,
          .uses_bf16 = device.capability >= input.data.bf16_from,
          .nvml_index = known_to_nvml ? std::optional(device.index) : std::nullopt,
          .near_cpus = near_cpus == "" ? std::nullopt : near_cpus,
          .cublas_paths = input.options.uses_cublas ? library_paths(input, input.data.cublas) : Strings(),
          .burn = input.options.burn,
          .host_link = &host_link};
}

void add_for_device(const Device& device, Finding finding, checks::GpuFindings& findings) {
  if (device.instance) {
    for (std::string& line : finding.evidence) {
      line = fmt::format("MIG {}: {}", *device.instance, line);
    }
  }
  findings.add(device.index, fmt::format("GPU {} ({})", device.index, device.name), finding.summary, finding);
}

struct TestedGpu {
  Device device;
  ExperimentResult outcome;
  std::vector<Reading> readings;
  std::vector<Measurement> measurements;
};

// The median of one reading over the GPUs of one model.
double median_reading(const std::vector<TestedGpu>& gpus, const std::string& model, const std::string& name) {
  std::vector<double> values;
  for (const TestedGpu& gpu : gpus) {
    for (const Reading& reading : gpu.readings) {
      if (gpu.device.name == model && reading.name == name) {
        values.push_back(reading.value);
      }
    }
  }
  return median_of(values);
}

// Also updates the device with what the worker saw.
TestedGpu collect_readings(const Device& device, const ExperimentResult& outcome) {
  TestedGpu gpu{device, outcome};
  for (const StepResult& step : outcome.steps) {
    append(gpu.readings, step.readings);
  }
  for (const Reading& reading : gpu.readings) {
    gpu.device.link_generation = std::max(gpu.device.link_generation, reading.sensors.link_generation);
  }
  if (const auto free = parse_integer(outcome.note("busy"))) {
    gpu.device.busy = true;
    gpu.device.free_memory = *free;
  }
  return gpu;
}

void judge_steps(const TestInput& input, TestedGpu& gpu, Report& report, checks::GpuFindings& findings) {
  const std::string label = gpu.device.label();
  if (gpu.outcome.notes.contains("busy")) {
    report.skip({cause::gpu_hardware_fault},
                tr("{gpu} is in use, so only a quarter of its free memory was tested", label));
  }
  const bool has_cublas = gpu.outcome.notes.contains("cublas");
  if (!has_cublas && gpu.outcome.notes.contains("cublas_error")) {
    report.skip({cause::gpu_test_failed}, gpu.outcome.note("cublas_error"));
  }
  Strings not_run;
  for (const StepResult& step : gpu.outcome.steps) {
    if (step.has_failed()) {
      gpu.measurements.push_back(Measurement::failed(step.name, label, step));
      Finding finding = step_finding(input, step, "");
      // cuBLAS is the only library that this worker loads in a step.
      const bool in_cublas =
          step.was_loading || (has_cublas && (step.name == "matmul" || step.name == "burn"));
      if (finding.id == cause::gpu_test_failed && in_cublas) {
        finding.values[fix::cublas] = {};
      }
      add_for_device(gpu.device, std::move(finding), findings);
    } else if (step.state == StepState::not_reached) {
      not_run.push_back(step.name);
    }
  }
  if (!not_run.empty()) {
    report.skip({cause::gpu_hardware_fault, cause::gpu_slow},
                tr("after its failures, {gpu} did not run {steps}", label, format_list(not_run, 8)));
  }
}

void judge_readings(const TestInput& input, const std::vector<TestedGpu>& all_gpus, TestedGpu& gpu,
                    Report& report, checks::GpuFindings& findings) {
  const Device& device = gpu.device;
  const ExpectedSpeeds expected(input, device);
  Finding slow{cause::gpu_slow, Severity::warning, "",
               tr("A speed is below the range for this GPU and link.")};
  Finding reasons;
  Strings without_range;
  for (const Reading& reading : gpu.readings) {
    const auto range = expected.range_for(reading, median_reading(all_gpus, device.name, reading.name));
    const Measurement& measurement =
        gpu.measurements.emplace_back(Measurement::of(reading, device.label(), range));
    if (reading.wrong) {
      Finding finding{cause::gpu_hardware_fault, Severity::error, "", tr("It gives wrong results.")};
      finding.evidence = {fmt::format("{}: {}", reading.name, *reading.wrong)};
      finding.values[fix::reset] = {};
      add_for_device(device, std::move(finding), findings);
    } else if (measurement.is_slow()) {
      slow.evidence.push_back(fmt::format("{} {}", reading.name, measurement.describe()));
      expected.add_slowness_reasons(reading, reasons);
    } else if (measurement.is_speed() && !range) {
      without_range.push_back(reading.name);
    } else if (reading.kind == ReadingKind::host_speed && expected.host_path_is_hidden(reading) &&
               reading.value < range->high * input.data.least.host) {
      report.skip({cause::gpu_slow},
                  tr("copies with the host are slower than the GPU's own link allows; a virtual "
                     "machine cannot see whether the links above it were built that way"));
    }
  }
  if (!slow.evidence.empty()) {
    append(slow.evidence, reasons.evidence);
    slow.values = reasons.values.empty() ? report::FixValues{{fix::unexplained, {}}} : reasons.values;
    add_for_device(device, std::move(slow), findings);
  }
  if (!without_range.empty()) {
    report.skip({cause::gpu_slow}, tr("no expected range is known for {measurements} on this {model}",
                                      format_list(without_range), device.name));
  }
}

bool shows_value(const Measurement& measurement) {
  return measurement.is_speed() || measurement.name.starts_with("burn-");
}

std::string table_cell(const Measurement* measurement) {
  if (measurement == nullptr) {
    return "-";
  }
  if (measurement->status == MeasurementStatus::fail) {
    return measurement->is_slow() ? format_speed(*measurement->value) + "!" : tr("FAILED");
  }
  if (!shows_value(*measurement)) {
    return tr("ok");
  }
  return measurement->is_speed() ? format_speed(*measurement->value)
                                 : fmt::format("{:.0f}", *measurement->value);
}

// The unit and the expected range. There are several ranges if the GPUs' links differ.
std::string table_remark(std::vector<const Measurement*> row) {
  std::erase(row, nullptr);
  const auto* sample = first(row, [](const Measurement* each) {
    return each->status == MeasurementStatus::pass || each->is_slow();
  });
  if (sample == nullptr || !shows_value(**sample)) {
    return "";
  }
  Strings ranges;
  for (const Measurement* each : row) {
    if (each->expected) {
      add_once(ranges, tr("{low} to {high}", format_speed(each->expected->front()),
                          format_speed(each->expected->back())));
    }
  }
  const std::string& unit = (*sample)->unit;
  const std::string remark =
      ranges.empty() ? unit : tr("{unit}, expected {ranges}", unit, format_choices(ranges));
  return (*sample)->detail.empty() ? remark : fmt::format("{} ({})", remark, (*sample)->detail);
}

// `gpus` are of one model.
report::Section draw_gpu_table(const std::vector<TestedGpu>& gpus) {
  const std::vector<std::pair<std::string, std::string>> titles{{"vector-add", tr("Vector add")},
                                                                {"planted-word", tr("Planted error caught")},
                                                                {"memory-pattern", tr("Memory pattern")},
                                                                {"device-copy", tr("Copy on the GPU")},
                                                                {"host-copy", tr("Copies with the host")},
                                                                {"host-to-device", tr("Host to GPU")},
                                                                {"device-to-host", tr("GPU to host")},
                                                                {"matmul", tr("Matrix product")},
                                                                {"burn", tr("Burn")},
                                                                {"burn-errors", tr("Burn: errors")},
                                                                {"burn-temperature", tr("Burn: temperature")},
                                                                {"burn-power", tr("Burn: power")}};
  std::vector<Strings> rows{{""}};
  append(rows.front(), mapped(gpus, [](const TestedGpu& gpu) { return gpu.device.label(); }));
  for (const auto& title : titles) {
    const auto row =
        mapped(gpus, [&](const TestedGpu& gpu) { return find_by_name(gpu.measurements, title.first); });
    if (any(row, [](const Measurement* measurement) { return measurement != nullptr; })) {
      Strings& cells = rows.emplace_back(Strings{title.second});
      append(cells, mapped(row, table_cell));
      cells.push_back(table_remark(row));
    }
  }
  return {.title = gpus.front().device.name, .drawing = rows.size() > 1 ? draw_table(rows) : Strings()};
}

}  // namespace

std::vector<Device> test_gpus(const TestInput& input, const std::vector<Device>& devices,
                              TestResults& results) {
  input.progress(tr("Testing {gpus}", describe_devices(devices)));
  const os::ProcessMutex host_link;
  const auto experiment_for = [&](const Device& device) {
    return gpu_experiment(config_for(input, device, host_link), input.timeout(input.data.deadline.gpu));
  };
  std::vector<TestedGpu> gpus;
  for (const ExperimentResult& outcome :
       run_experiments(mapped(devices, experiment_for), input.runner_options)) {
    gpus.push_back(collect_readings(devices[gpus.size()], outcome));
  }
  checks::GpuFindings findings;
  std::vector<Device> passed;
  Strings models;
  for (TestedGpu& gpu : gpus) {
    const Device& device = gpu.device;
    add_once(models, device.name);
    const std::string instance = device.instance ? fmt::format("mig{}", *device.instance) : "";
    save_log(input, fmt::format("gpu{}{}", device.index, instance), gpu.outcome.log, MeasurementStatus::pass);
    judge_steps(input, gpu, results.report, findings);
    judge_readings(input, gpus, gpu, results.report, findings);
    append(results.measurements, gpu.measurements);
    if (gpu.outcome.first_failure() == nullptr && !any(gpu.readings, is_wrong)) {
      passed.push_back(device);
    }
  }
  for (const std::string& model : models) {
    results.report.sections.push_back(
        draw_gpu_table(filtered(gpus, [&](const TestedGpu& gpu) { return gpu.device.name == model; })));
  }
  findings.move_to(results.report);
  return passed;
}

}  // namespace gpuready::selftest
