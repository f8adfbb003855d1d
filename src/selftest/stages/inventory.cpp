// Which GPUs CUDA offers, and which of them can be tested without harm to others.
#include "catalog/cause_ids.h"
#include "selftest/stages/stages.h"
#include "selftest/wire.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

constexpr int k_oldest_tested_capability = 70;

bool explains_absence(const report::Finding& finding) {
  return finding.severity == report::Severity::error &&
         has(std::vector<report::CauseId>{cause::driver_not_loaded, cause::driver_library_mismatch,
                                          cause::gpu_not_visible, cause::fabric_manager_down,
                                          cause::gpu_hardware_fault, cause::gpu_mig_mode},
             finding.id);
}

// `check` knows more of the reasons than CUDA's error code tells, so its finding is preferred.
void report_absence(report::Finding from_cuda, Results& results) {
  auto& findings = results.report.findings;
  const bool finds_nothing =
      from_cuda.id == cause::driver_not_loaded || from_cuda.id == cause::gpu_not_visible;
  const report::Finding* known =
      finds_nothing || from_cuda.id == cause::gpu_test_failed ? first(findings, explains_absence) : nullptr;
  if (known == nullptr && finds_nothing) {
    known = first(findings, [](const report::Finding& finding) {
      return finding.id == cause::gpu_not_visible || finding.id == cause::driver_not_loaded;
    });
  }
  if (known != nullptr) {
    from_cuda.id = known->id;
    from_cuda.values.clear();
    from_cuda.remedies.clear();
  }
  results.confirm(std::move(from_cuda));
}

// By its UUID, or else by CUDA's order.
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
void list_unoffered(const TestInput& input, const std::vector<Device>& devices, report::Report& report) {
  const std::string list = input.snapshot.variable("CUDA_VISIBLE_DEVICES").value_or("");
  std::size_t granted = split(list, ',').size();
  if (list.empty()) {
    granted = 0;
    for (const snapshot::Gpu& gpu : input.snapshot.machine.nvml.gpus) {
      granted += gpu.mig_instances.value_or(1);
    }
  }
  if (devices.size() < granted && whole_gpus(devices).size() < devices.size()) {
    report.skip({cause::gpu_hardware_fault, cause::gpu_slow},
                fmt::format("with MIG, CUDA offers this process {} of {} devices; to test another, set "
                            "CUDA_VISIBLE_DEVICES to its UUID from `nvidia-smi -L`",
                            devices.size(), granted));
  }
}

void add_what_nvml_saw(const TestInput& input, Device& device, const std::vector<Device>& devices) {
  const std::vector<snapshot::Gpu> gpus = snapshot::machine_gpus(input.snapshot.machine, input.catalog);
  const snapshot::Gpu* gpu =
      first(gpus, [&](const snapshot::Gpu& known) { return known.address == device.address; });
  const Device* sibling =
      first(devices, [&](const Device& other) { return other.address == device.address; });
  const bool is_instance = (gpu != nullptr && gpu->mig_instances) || contains(device.name, " MIG ");
  device.index = gpu != nullptr ? gpu->index : (is_instance ? *sibling : device).ordinal;
  if (is_instance) {
    device.instance = instance_number(gpu, device, devices);
  }
  // Of a GPU split by MIG, NVML counts every instance.
  if (gpu == nullptr || is_instance) {
    return;
  }
  device.busy =
      any(gpu->processes, [](const snapshot::GpuProcess& process) { return !contains(process.name, "mps"); });
  if (gpu->memory_total && gpu->memory_used) {
    device.free_memory = *gpu->memory_total - *gpu->memory_used;
    device.busy |=
        *gpu->memory_used > std::max(input.known.size.ordinary_use * k_mebibyte, *gpu->memory_total / 10);
  }
}

std::optional<report::Finding> obstacle(const TestInput& input, const Device& device) {
  if (device.capability < k_oldest_tested_capability) {
    return report::Finding{cause::gpu_arch_unsupported,
                           report::Severity::warning,
                           device.label(),
                           "The test's kernels need a newer GPU.",
                           {fmt::format("{} ({}) has compute capability {}.{}", device.label(), device.name,
                                        device.capability / 10, device.capability % 10)},
                           {{fix::capability, {"7.0"}}, {fix::package, {"gpuready"}}}};
  }
  if (device.busy && device.free_memory && *device.free_memory < input.known.size.least_free * k_mebibyte) {
    return report::Finding{cause::gpu_memory_held_by_others,
                           report::Severity::warning,
                           device.label(),
                           "Other processes hold nearly all of its memory.",
                           {fmt::format("{} has only {} free, which a test could take from them",
                                        device.label(), format_bytes(*device.free_memory))}};
  }
  return std::nullopt;
}

}  // namespace

Inventory find_gpus(const TestInput& input, Results& results) {
  if (input.snapshot.machine.nvml.state == snapshot::NvmlState::hung &&
      any(results.report.findings, explains_absence)) {
    return {};
  }
  const auto work = [](const Strings& /*steps*/, const Reporter& reporter) {
    reporter.step(k_start, [&] {
      reporter.doing("starting CUDA");
      const std::vector<Device> devices = Driver().devices();
      if (devices.empty()) {
        throw Failure("cuDeviceGetCount counts none", nvidia::cu::k_no_device);
      }
      reporter.note("devices", to_wire(devices));
    });
  };
  const os::Seconds patience = input.options.patience.value_or(input.options.probe.driver_deadline);
  const Trial trial = run_experiments({{.work = work, .patience = patience}}, input.supervision).front();
  if (const StepResult* fault = trial.first_fault()) {
    report_absence(step_finding(input, *fault, "CUDA"), results);
    return {};
  }
  auto devices = from_wire<std::vector<Device>>(trial.note("devices")).value_or(std::vector<Device>());
  Inventory inventory{.count = devices.size()};
  std::vector<report::Finding> obstacles;
  for (Device& device : devices) {
    add_what_nvml_saw(input, device, devices);
    if (auto finding = obstacle(input, device)) {
      results.report.skip({cause::gpu_hardware_fault, cause::gpu_slow},
                          device.label() + " could not be tested");
      obstacles.push_back(std::move(*finding));
    } else {
      inventory.devices.push_back(device);
    }
  }
  list_unoffered(input, devices, results.report);
  for (report::Finding& finding : obstacles) {
    finding.severity = inventory.devices.empty() ? report::Severity::error : finding.severity;
    results.confirm(std::move(finding), {"GPU"});
  }
  return inventory;
}

}  // namespace gpuready::selftest
