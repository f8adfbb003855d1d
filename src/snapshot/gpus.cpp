#include "snapshot/gpus.h"

#include <set>

#include "formats/packaging/version.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::snapshot {
namespace {

// CUDA reads a number as C's strtol does, so "0;1" and "0 1" both mean GPU 0.
std::optional<std::int64_t> number_in_entry(std::string_view entry) {
  return parse_integer(leading_digits(entry));
}

// An entry names a MIG instance by its UUID, or as "MIG-GPU-uuid/1/0". If the UUIDs are unknown, every entry
// is accepted.
bool may_hold_instance(const Gpu& gpu, std::string_view entry) {
  if (gpu.uuid.empty() || !(gpu.mig_instances > 0)) {
    return gpu.uuid.empty();
  }
  if (entry.starts_with("MIG-GPU-")) {
    return gpu.uuid.starts_with(split_once(entry.substr(4), "/").first);
  }
  return mig_instance_named(gpu, entry) ||
         !any(gpu.mig_uuids, [](const std::string& uuid) { return uuid.starts_with("MIG-"); });
}

// From driver 570 on, one process sees every MIG instance, so there are more numbers than GPUs.
const Gpu* gpu_of_instance_number(const std::vector<Gpu>& gpus, std::int64_t number) {
  return first(gpus, [&](const Gpu& gpu) { return (number -= gpu.mig_instances.value_or(1)) < 0; });
}

const Gpu* gpu_for_entry(const std::vector<Gpu>& gpus, std::string_view entry, std::string_view driver) {
  if (entry.starts_with("GPU-") && entry.size() > 4) {
    return first(gpus, [&](const Gpu& gpu) { return gpu.uuid.empty() || gpu.uuid.starts_with(entry); });
  }
  if (entry.starts_with("MIG-")) {
    return first(gpus, [&](const Gpu& gpu) { return may_hold_instance(gpu, entry); });
  }
  const auto number = number_in_entry(entry);
  if (number && *number < std::ssize(gpus)) {
    return &gpus[*number];
  }
  return number && formats::major_of(driver) >= 570 ? gpu_of_instance_number(gpus, *number) : nullptr;
}

}  // namespace

std::vector<Gpu> machine_gpus(const Machine& machine, const catalog::Catalog& catalog) {
  std::vector<Gpu> gpus = machine.nvml.gpus;
  for (Gpu& gpu : gpus) {
    if (const auto model = gpu.capability ? std::nullopt : catalog.gpu_named(gpu.name)) {
      gpu.capability = model->capability;
    }
  }
  for (const PciDevice& device : machine.pci) {
    if (device.role == PciRole::gpu && machine.nvml.gpus.empty()) {
      const auto model = catalog.gpu_with_pci_id(device.device);
      gpus.push_back({.index = static_cast<int>(gpus.size()),
                      .name = model ? model->name : tr("NVIDIA device {id}", device.device),
                      .address = device.address,
                      .capability = model ? std::optional(model->capability) : std::nullopt});
    }
  }
  return gpus;
}

Visibility visible_gpus(const Snapshot& snapshot, const catalog::Catalog& catalog) {
  std::vector<Gpu> gpus = machine_gpus(snapshot.machine, catalog);
  const auto list = snapshot.variable("CUDA_VISIBLE_DEVICES");
  if (!list) {
    return {gpus};
  }
  // CUDA numbers the fastest GPU first; the newest architecture is the nearest guess at that.
  if (snapshot.variable("CUDA_DEVICE_ORDER") != "PCI_BUS_ID") {
    std::stable_sort(gpus.begin(), gpus.end(),
                     [](const Gpu& a, const Gpu& b) { return a.capability > b.capability; });
  }
  Visibility visibility;
  const std::string driver = effective_driver(snapshot.machine).value_or("");
  std::set<std::int64_t> numbers;
  for (const std::string_view text : split(*list, ',')) {
    const std::string_view entry = trim(text);
    const Gpu* gpu = gpu_for_entry(gpus, entry, driver);
    const bool repeated =
        gpu != nullptr && any(visibility.gpus, [&](const Gpu& seen) { return seen.index == gpu->index; });
    const auto number = number_in_entry(entry);
    const bool new_number = number && numbers.insert(*number).second;
    if (gpu == nullptr || (repeated && number && !(new_number && gpu->mig_instances))) {
      visibility.invalid_entry = entry;
      // After a repeated number, CUDA shows no GPU at all.
      if (repeated) {
        visibility.gpus.clear();
      }
      break;
    }
    if (!repeated) {
      visibility.gpus.push_back(*gpu);
    }
  }
  return visibility;
}

std::optional<int> mig_instance_named(const Gpu& gpu, std::string_view name) {
  const std::string* uuid = first(gpu.mig_uuids, [&](const std::string& known) {
    return name.starts_with("MIG-") && known.starts_with(name);
  });
  return uuid != nullptr ? std::optional(static_cast<int>(uuid - gpu.mig_uuids.data())) : std::nullopt;
}

bool driver_is_reachable(const Machine& machine) {
  if (machine.nvml.state != NvmlState::not_asked) {
    return !machine.nvml.gpus.empty();
  }
  return machine.surroundings.container || machine.surroundings.wsl ? machine.driver.device_nodes
                                                                    : machine.driver.module_loaded;
}

std::optional<std::string> effective_driver(const Machine& machine) {
  const auto kernel = machine.nvml.driver ? machine.nvml.driver : machine.driver.module_version;
  const auto& library = machine.driver.libcuda;
  const bool raised = kernel && library && library->is_forward_compatibility() &&
                      formats::is_older(*kernel, library->version.value_or(""));
  return raised ? library->version : kernel;
}

bool is_coupled(const Gpu& gpu, const catalog::Catalog& catalog) {
  return !catalog.gpu_named(gpu.name).value_or(catalog::GpuModel()).platform.empty();
}

bool is_consumer(const Gpu& gpu, const catalog::Catalog& catalog) {
  return matches_any(catalog.consumer_gpus, gpu.name);
}

}  // namespace gpuready::snapshot
