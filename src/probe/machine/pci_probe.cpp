#include "formats/pci_config.h"
#include "os/machine_files.h"
#include "probe/machine/probes.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::probe {
namespace {

std::optional<snapshot::PciRole> role_of(const os::MachineFiles& files, const std::string& folder,
                                         const std::string& rdma_name) {
  // PCI classes: 0x0207 is InfiniBand, 0x03xx a display controller, and 0x0680 a bridge such as NVSwitch.
  const std::int64_t pci_class = files.number(folder + "/class", 16).value_or(0) >> 8;
  if (pci_class == 0x0207 || !rdma_name.empty()) {
    return snapshot::PciRole::rdma;
  }
  if ((pci_class >> 8 != 0x03 && pci_class != 0x0680) || files.number(folder + "/vendor", 16) != 0x10de) {
    return std::nullopt;
  }
  return pci_class == 0x0680 ? snapshot::PciRole::nvswitch : snapshot::PciRole::gpu;
}

std::optional<int> link_lanes(const os::MachineFiles& files, const std::string& path) {
  const auto lanes = files.number(path);
  // A link that is down or asleep reads as 0, 63 or 255.
  return lanes > 0 && lanes <= 32 ? std::optional(static_cast<int>(*lanes)) : std::nullopt;
}

// From text such as "16.0 GT/s PCIe".
std::optional<int> generation_of_link(const os::MachineFiles& files, const std::string& path) {
  constexpr std::array k_transfer_rates{2, 5, 8, 16, 32, 64, 128};
  const std::string text = files.text(path).value_or("");
  const auto rate = parse_integer(text.substr(0, text.find_first_of(". ")));
  const int* known = first(k_transfer_rates, [&](int candidate) { return candidate == rate; });
  return known != nullptr ? std::optional(static_cast<int>(known - k_transfer_rates.data()) + 1)
                          : std::nullopt;
}

snapshot::PciDevice describe_device(const os::MachineFiles& files, const std::string& folder,
                                    snapshot::PciRole role) {
  snapshot::PciDevice device{std::string(file_name(folder)), role,
                             fmt::format("{:04x}", files.number(folder + "/device", 16).value_or(0))};
  const std::string parent(file_name(parent_of(folder)));
  device.parent = contains(parent, ":") ? parent : "";
  device.link_width_limit = link_lanes(files, folder + "/max_link_width");
  device.link_width = link_lanes(files, folder + "/current_link_width");
  device.link_generation_limit = generation_of_link(files, folder + "/max_link_speed");
  if (role == snapshot::PciRole::bridge) {
    // Read only for bridges, because an idle GPU lowers the speed of its own link.
    device.link_generation = generation_of_link(files, folder + "/current_link_speed");
    // Reading configuration space is slow, and the capability list nearly always ends in the first KiB.
    const auto config = os::OpenFile::open(files.locate(folder + "/config"));
    for (const std::size_t length : {1024, 4096}) {
      if (config && !device.acs_control) {
        device.acs_control = formats::read_acs_control(config->read_start(length).value_or(""));
      }
    }
    return device;
  }
  device.driver = file_name(os::link_target(files.locate(folder + "/driver")).value_or(""));
  const auto group = os::link_target(files.locate(folder + "/iommu_group"));
  if (group || files.has(folder + "/iommu_group")) {
    const std::string by_number =
        fmt::format("/sys/kernel/iommu_groups/{}/type", file_name(group.value_or("")));
    device.iommu = files.text(folder + "/iommu_group/type").value_or(files.text(by_number).value_or(""));
  }
  return device;
}

}  // namespace

std::vector<snapshot::PciDevice> probe_pci(const os::MachineFiles& files) {
  std::map<std::string, std::string> rdma_names;
  for (const std::string& name : files.names("/sys/class/infiniband")) {
    rdma_names.emplace(file_name(files.resolve("/sys/class/infiniband/" + name + "/device")), name);
  }
  if (!files.is_live()) {
    for (const std::string& path : files.glob("/sys/bus/pci/devices/*/infiniband/*")) {
      rdma_names.emplace(file_name(parent_of(parent_of(path))), file_name(path));
    }
  }
  std::map<std::string, snapshot::PciDevice> devices;
  for (const std::string& address : files.names("/sys/bus/pci/devices")) {
    const std::string link = "/sys/bus/pci/devices/" + address;
    std::string folder = os::link_target(files.locate(link)) ? files.resolve(link) : link;
    const auto role = role_of(files, folder, rdma_names[address]);
    if (!role) {
      continue;
    }
    snapshot::PciDevice* device = &(devices[address] = describe_device(files, folder, *role));
    device->address = address;
    device->name = rdma_names[address];
    while (!device->parent.empty() && !device->parent.starts_with("pci") &&
           !devices.contains(device->parent)) {
      folder = parent_of(folder);
      device = &(devices[device->parent] = describe_device(files, folder, snapshot::PciRole::bridge));
    }
  }
  return mapped(devices, [](const auto& entry) { return entry.second; });
}

}  // namespace gpuready::probe
