#include "checks/checks.h"
#include "diff/diff.h"
#include "formats/pci_config.h"
#include "snapshot/gpus.h"
#include "snapshot/links.h"
#include "util/message.h"

namespace gpuready::diff {
namespace {

// untranslated: traits are compared between nodes, which may use different languages
void add_hardware(const snapshot::Machine& machine, const catalog::Catalog& catalog, Traits& traits) {
  traits["platform"] = machine.platform;
  traits["glibc"] = machine.glibc;
  traits["driver"] = snapshot::effective_driver(machine).value_or("");
  traits["libcuda"] = machine.driver.libcuda ? machine.driver.libcuda->version.value_or("present") : "";
  const std::vector<snapshot::Gpu> gpus = snapshot::machine_gpus(machine, catalog);
  traits["GPUs"] = std::to_string(gpus.size());
  for (const snapshot::Gpu& gpu : gpus) {
    const snapshot::PciDevice* device = machine.pci_device(gpu.address);
    const auto width = snapshot::link_width_of(machine, gpu).current;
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

// untranslated: traits are compared between nodes, which may use different languages
void add_surroundings(const snapshot::Snapshot& snapshot, Traits& traits) {
  const snapshot::Surroundings& host = snapshot.machine.surroundings;
  const auto size = [](const std::optional<std::int64_t>& bytes) {
    if (!bytes) {
      return std::string();
    }
    return *bytes < 0 ? "unlimited" : format_bytes(*bytes);
  };
  traits.insert({{"system", host.system},
                 {"kernel", host.kernel},
                 {"container", host.container.value_or("")},
                 {"cloud", host.cloud.value_or("")},
                 {"/dev/shm", size(host.shared_memory)},
                 {"locked memory", size(host.locked_memory_limit)},
                 {"memory", size(host.memory)},
                 {"memory limit", size(host.memory_limit)}});
  const snapshot::Toolchain& tools = snapshot.machine.toolchain;
  traits["C++ compiler"] =
      tools.cxx.path ? fmt::format("{} {}", name_of(tools.cxx.family), tools.cxx.version.value_or("")) : "";
  traits["CUDA toolkit"] = tools.toolkit ? tools.toolkit->version.value_or("present") : "";
  traits["NCCL plugin"] = snapshot.machine.nccl.plugin.value_or("");
  for (const auto& [name, value] : snapshot.variables) {
    // UUIDs differ on every node, so only their number is compared.
    if (contains(value, "GPU-") || contains(value, "MIG-")) {
      const std::size_t count = split(value, ',').size();
      traits["$" + name] = count == 1 ? "1 UUID" : fmt::format("{} UUIDs", count);
    } else {
      traits["$" + name] = value.empty() ? "(empty)" : value;
    }
  }
  for (const auto& [name, setting] : snapshot.machine.nccl.settings) {
    traits.emplace("$" + name, setting.value);
  }
  traits.erase("$NCCL_HOSTID");
}

}  // namespace

// untranslated: traits are compared between nodes, which may use different languages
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
