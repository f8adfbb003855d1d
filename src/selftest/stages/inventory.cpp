// Finds the GPUs that CUDA offers, and leaves out those that are too old or too full to test.
#include "catalog/cause_ids.h"
#include "formats/json_codec.h"
#include "selftest/stages/stages.h"
#include "snapshot/gpus.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

constexpr int k_oldest_tested_capability = 70;

bool explains_missing_gpu(const Finding& finding) {
  return finding.severity == Severity::error &&
         has(std::vector<report::CauseId>{cause::driver_not_loaded, cause::driver_library_mismatch,
                                          cause::gpu_not_visible, cause::fabric_manager_down,
                                          cause::gpu_hardware_fault, cause::gpu_mig_mode},
             finding.id);
}

// If `check` has found why there is no GPU, use its cause: it is more precise than CUDA's error code.
void report_missing_gpu(Finding from_cuda, Report& report) {
  auto& findings = report.findings;
  const bool finds_nothing =
      from_cuda.id == cause::driver_not_loaded || from_cuda.id == cause::gpu_not_visible;
  const Finding* from_check = finds_nothing || from_cuda.id == cause::gpu_test_failed
                                  ? first(findings, explains_missing_gpu)
                                  : nullptr;
  if (from_check == nullptr && finds_nothing) {
    from_check = first(findings, [](const Finding& finding) {
      return finding.id == cause::gpu_not_visible || finding.id == cause::driver_not_loaded;
    });
  }
  if (from_check != nullptr) {
    from_cuda.id = from_check->id;
    from_cuda.values.clear();
    from_cuda.remedies.clear();
  }
  merge_finding(report, std::move(from_cuda), [](const Finding&) { return true; });
}

// nvidia-smi's number for a MIG instance: found by its UUID, or else by CUDA's order.
int instance_number(const snapshot::Gpu* gpu, const Device& device, const std::vector<Device>& devices) {
  for (int number = 0; gpu != nullptr && number < std::ssize(gpu->mig_uuids); ++number) {
    if (replace_all(gpu->mig_uuids[number], "-", "") == "MIG" + device.uuid) {
      return number;
    }
  }
  return static_cast<int>(filtered(devices, [&](const Device& other) {
                            return other.address == device.address && other.ordinal < device.ordinal;
                          }).size());
}

// Before driver 570, a process sees one MIG instance and nothing else; later, one of each GPU instance.
void skip_hidden_instances(const TestInput& input, const std::vector<Device>& devices, Report& report) {
  std::size_t granted = 0;
  for (const snapshot::Gpu& gpu : input.snapshot.machine.nvml.gpus) {
    granted += gpu.mig_instances.value_or(1);
  }
  if (const std::string list = input.snapshot.variable("CUDA_VISIBLE_DEVICES").value_or(""); !list.empty()) {
    granted = split(list, ',').size();
  }
  if (devices.size() < granted && whole_gpus(devices).size() < devices.size()) {
    report.skip({cause::gpu_hardware_fault, cause::gpu_slow},
                tr("with MIG, CUDA offers this process {offered} of {total} devices; to test another, set "
                   "CUDA_VISIBLE_DEVICES to its UUID from `nvidia-smi -L`",
                   devices.size(), granted));
  }
}

void add_nvml_facts(const TestInput& input, Device& device, const std::vector<Device>& devices) {
  const std::vector<snapshot::Gpu> gpus = snapshot::machine_gpus(input.snapshot.machine, input.catalog);
  const snapshot::Gpu* gpu =
      first(gpus, [&](const snapshot::Gpu& each) { return each.address == device.address; });
  const Device* sibling =
      first(devices, [&](const Device& other) { return other.address == device.address; });
  const bool is_instance = (gpu != nullptr && gpu->mig_instances) || contains(device.name, " MIG ");
  const int ordinal = is_instance ? sibling->ordinal : device.ordinal;
  device.index = gpu != nullptr ? gpu->index : ordinal;
  if (is_instance) {
    device.instance = instance_number(gpu, device, devices);
  }
  // NVML reports the memory and processes of the whole GPU, and not of one MIG instance.
  if (gpu == nullptr || is_instance) {
    return;
  }
  device.busy =
      any(gpu->processes, [](const snapshot::GpuProcess& process) { return !contains(process.name, "mps"); });
  if (gpu->memory_total && gpu->memory_used) {
    device.free_memory = *gpu->memory_total - *gpu->memory_used;
    device.busy |=
        *gpu->memory_used > std::max(input.data.size.ordinary_use * k_mebibyte, *gpu->memory_total / 10);
  }
}

std::optional<Finding> reason_not_to_test(const TestInput& input, const Device& device) {
  if (device.capability < k_oldest_tested_capability) {
    return Finding{cause::gpu_arch_unsupported,
                   Severity::warning,
                   device.label(),
                   tr("The test's kernels need a newer GPU."),
                   {tr("{gpu} ({model}) has compute capability {major}.{minor}", device.label(), device.name,
                       device.capability / 10, device.capability % 10)},
                   {{fix::capability, {"7.0"}}, {fix::package, {"gpuready"}}}};
  }
  if (device.busy && device.free_memory && *device.free_memory < input.data.size.least_free * k_mebibyte) {
    return Finding{cause::gpu_memory_held_by_others,
                   Severity::warning,
                   device.label(),
                   tr("Other processes hold nearly all of its memory."),
                   {tr("{gpu} has only {size} free, which those processes may need", device.label(),
                       format_bytes(*device.free_memory))}};
  }
  return std::nullopt;
}

}  // namespace

Inventory find_gpus(const TestInput& input, Report& report) {
  if (input.snapshot.machine.nvml.state == snapshot::NvmlState::hung &&
      any(report.findings, explains_missing_gpu)) {
    return {};
  }
  const auto work = [](const Strings& /*steps*/, const StepReporter& reporter) {
    reporter.step(k_start_step, [&] {
      reporter.set_activity(tr("starting CUDA"));
      const std::vector<Device> devices = CudaDriver().devices();
      if (devices.empty()) {
        throw WorkerError(tr("cuDeviceGetCount found no GPU"), cu::k_no_device);
      }
      reporter.note("devices", formats::json_line(devices));
    });
  };
  const os::Seconds timeout = input.options.timeout.value_or(input.options.probe.driver_deadline);
  const ExperimentResult outcome =
      run_experiments({{.work = work, .timeout = timeout}}, input.runner_options).front();
  if (const StepResult* fault = outcome.first_failure()) {
    report_missing_gpu(step_finding(input, *fault, "CUDA"), report);
    return {};
  }
  auto devices =
      formats::parse_json_as<std::vector<Device>>(outcome.note("devices")).value_or(std::vector<Device>());
  Inventory inventory{.count = devices.size()};
  std::vector<Finding> reasons;
  for (Device& device : devices) {
    add_nvml_facts(input, device, devices);
    if (auto finding = reason_not_to_test(input, device)) {
      report.skip({cause::gpu_hardware_fault, cause::gpu_slow},
                  tr("{gpu} could not be tested", device.label()));
      reasons.push_back(std::move(*finding));
    } else {
      inventory.devices.push_back(device);
    }
  }
  skip_hidden_instances(input, devices, report);
  for (Finding& finding : reasons) {
    if (inventory.devices.empty()) {
      finding.severity = Severity::error;
    }
    // `check` also reports gpu-arch-unsupported for packages. Merge only with findings about GPUs.
    merge_finding(report, finding, [&](const Finding& other) {
      return other.values.contains(fix::index) || other.values == finding.values;
    });
  }
  return inventory;
}

}  // namespace gpuready::selftest
