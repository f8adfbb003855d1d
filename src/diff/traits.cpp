#include "checks/checks.h"
#include "diff/diff.h"
#include "formats/pci_config.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::diff {
namespace {

void add_hardware(const snapshot::Machine& machine, const catalog::Catalog& catalog, Traits& traits) {
  traits["platform"] = machine.platform;
  traits["glibc"] = machine.glibc;
  traits["driver"] = snapshot::effective_driver(machine).value_or("");
  traits["libcuda"] = machine.driver.libcuda ? machine.driver.libcuda->version.value_or("present") : "";
  const std::vector<snapshot::Gpu> gpus = snapshot::machine_gpus(machine, catalog);
  traits["GPUs"] = std::to_string(gpus.size());
  for (const snapshot::Gpu& gpu : gpus) {
    const snapshot::PciDevice* device = machine.pci_device(gpu.address);
    const auto width = gpu.link_width || device == nullptr ? gpu.link_width : device->link_width;
    traits[fmt::format("GPU {}", gpu.index)] =
        gpu.name + (gpu.memory_total ? ", " + format_bytes(*gpu.memory_total) : "") +
        (gpu.mig_instances ? ", MIG" : "");
    traits[fmt::format("GPU {} link", gpu.index)] = width ? fmt::format("x{}", *width) : "";
    traits[fmt::format("GPU {} IOMMU", gpu.index)] = device != nullptr ? device->iommu.value_or("") : "";
  }
  for (const snapshot::PciDevice& device : machine.pci) {
    traits["ACS on " + device.address] =
        join(formats::acs_redirect_bits(device.acs_control.value_or(0)), " ");
  }
  for (const snapshot::NetworkDevice& device : machine.nccl.rdma_devices) {
    traits["RDMA " + device.name] = device.up ? "active" : "down";
  }
}

void add_surroundings(const snapshot::Snapshot& snapshot, Traits& traits) {
  const snapshot::Surroundings& place = snapshot.machine.surroundings;
  const auto size = [](const std::optional<std::int64_t>& bytes) {
    return !bytes ? "" : *bytes < 0 ? "unlimited" : format_bytes(*bytes);
  };
  traits.insert({{"system", place.system},
                 {"kernel", place.kernel},
                 {"container", place.container.value_or("")},
                 {"cloud", place.cloud.value_or("")},
                 {"/dev/shm", size(place.shared_memory)},
                 {"locked memory", size(place.locked_memory_limit)},
                 {"memory", size(place.memory)},
                 {"memory limit", size(place.memory_limit)}});
  const snapshot::Toolchain& tools = snapshot.machine.toolchain;
  traits["C++ compiler"] =
      tools.cxx.path ? fmt::format("{} {}", name_of(tools.cxx.family), tools.cxx.version.value_or("")) : "";
  traits["CUDA toolkit"] = tools.toolkit ? tools.toolkit->version.value_or("present") : "";
  traits["NCCL plugin"] = snapshot.machine.nccl.plugin.value_or("");
  for (const auto& [name, value] : snapshot.variables) {
    const bool names_gpus = contains(value, "GPU-") || contains(value, "MIG-");
    traits["$" + name] = names_gpus      ? counted(split(value, ',').size(), "UUID")
                         : value.empty() ? "(empty)"
                                         : value;
  }
  for (const auto& [name, setting] : snapshot.machine.nccl.settings) {
    traits.emplace("$" + name, setting.value);
  }
  traits.erase("$NCCL_HOSTID");
}

}  // namespace

Traits traits_of(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog) {
  Traits traits;
  add_hardware(snapshot.machine, catalog, traits);
  add_surroundings(snapshot, traits);
  if (const auto& environment = snapshot.environment) {
    traits["Python"] = environment->python.version;
    traits["Python folder"] = environment->python.prefix;
    traits["torch build"] =
        environment->torch ? fmt::format("CUDA {}", environment->torch->cuda.value_or("none")) : "";
    for (const snapshot::Package& package : environment->packages) {
      traits["package " + package.name] = package.version;
    }
  }
  const snapshot::Target target = snapshot::target_of(snapshot, catalog);
  for (const report::Finding& finding : checks::run_checks({snapshot, target, catalog}).findings) {
    if (finding.severity != report::Severity::note) {
      std::string& subjects = traits[fmt::format("{} {}", name_of(finding.severity), finding.id.text())];
      subjects += (subjects.empty() ? "" : "; ") + finding.subject;
    }
  }
  std::erase_if(traits, [](const auto& trait) { return trait.second.empty(); });
  return traits;
}

}  // namespace gpuready::diff
