#include "snapshot/links.h"

#include "snapshot/gpus.h"
#include "util/ranges.h"

namespace gpuready::snapshot {
namespace {

bool has_link_to(const Gpu& gpu, NvlinkEnd end) {
  return any(gpu.nvlinks, [&](const NvlinkGroup& group) { return group.end == end; });
}

// The lower of the limits of a link's two ends. If one is unknown, the current value is assumed to be it.
std::optional<int> common_limit(std::optional<int> one, std::optional<int> other,
                                std::optional<int> current) {
  if (one && other) {
    return std::min(one, other);
  }
  return current ? current : std::max(one, other);
}

}  // namespace

NvlinkTopology::NvlinkTopology(const Machine& machine, const catalog::Catalog& catalog) {
  const std::vector<Gpu> gpus = machine_gpus(machine, catalog);
  // In a job or a container, NVML lists only some of the GPUs.
  const auto on_bus =
      filtered(machine.pci, [](const PciDevice& device) { return device.role == PciRole::gpu; });
  const std::size_t installed = std::max(gpus.size(), on_bus.size());
  const bool has_switches = machine.driver.nvswitches > 0 || machine.driver.nvswitch_management_port;
  for (const Gpu& gpu : gpus) {
    const catalog::GpuModel model = catalog.gpu_named(gpu.name).value_or(catalog::GpuModel());
    const PciDevice* card = machine.pci_device(gpu.address);
    const bool sxm =
        matches_any(model.sxm_names, gpu.name) || (card != nullptr && has(model.sxm_pci, card->device));
    Node node{gpu};
    node.ends_known = !gpu.nvlinks.empty() && !has_link_to(gpu, NvlinkEnd::unknown);
    // A GPU that comes with its own CPU may have a fabric state and no switch.
    node.switched = node.ends_known
                        ? has_link_to(gpu, NvlinkEnd::nvswitch)
                        : (has_switches && (sxm || gpu.nvlink == true)) || model.nvswitch ||
                              ((gpu.fabric_ready == true || gpu.fabric_problem) && model.platform.empty());
    // On boards with eight GPUs older than the A100, some pairs have no link.
    node.all_joined = sxm && (installed <= 4 || model.capability >= 80);
    node.has_one_peer = gpu.nvlink == true && installed == 2;
    m_nodes.emplace(gpu.address, std::move(node));
  }
}

NvlinkRoute NvlinkTopology::between(const std::string& one, const std::string& other) const {
  using Kind = NvlinkRoute::Kind;
  if (!m_nodes.contains(one) || !m_nodes.contains(other)) {
    return {};
  }
  const Node& near = m_nodes.at(one);
  const Node& far = m_nodes.at(other);
  if (near.gpu.nvlink == false || far.gpu.nvlink == false) {
    return {Kind::none};
  }
  if (near.switched && far.switched) {
    return {Kind::switched};
  }
  if (near.ends_known) {
    const auto* group =
        first(near.gpu.nvlinks, [&](const NvlinkGroup& known) { return known.address == other; });
    return group != nullptr ? NvlinkRoute{Kind::direct, group->links} : NvlinkRoute{Kind::none};
  }
  const bool joined = (near.all_joined && far.all_joined) || (near.has_one_peer && far.has_one_peer);
  return {joined ? Kind::direct : Kind::unknown};
}

bool NvlinkTopology::is_on_switch_board(const std::string& address) const {
  const Node* own = find_mapped(m_nodes, address);
  return own != nullptr && any(m_nodes, [&](const auto& entry) {
           return entry.second.switched && entry.second.gpu.name == own->gpu.name;
         });
}

bool NvlinkTopology::is_on_nvlink_board(const std::string& address) const {
  // Some clouds offer such GPUs without any links, so at least one GPU must have an active link.
  const auto is_linked_peer = [&](const auto& entry) {
    return entry.second.gpu.nvlink.value_or(false) && entry.second.gpu.name == m_nodes.at(address).gpu.name;
  };
  return is_on_switch_board(address) || (is_sxm_module(address) && any(m_nodes, is_linked_peer));
}

bool NvlinkTopology::is_sxm_module(const std::string& address) const {
  return m_nodes.contains(address) && m_nodes.at(address).all_joined;
}

int active_nvlinks(const Gpu& gpu) {
  constexpr int k_max_links = 1000;  // prevents overflow from a damaged snapshot
  int links = 0;
  for (const NvlinkGroup& group : gpu.nvlinks) {
    links = std::min(links + std::clamp(group.links, 0, k_max_links), k_max_links);
  }
  return links;
}

std::vector<const PciDevice*> bridges_above(const Machine& machine, const PciDevice& device) {
  std::vector<const PciDevice*> bridges;
  for (const PciDevice* bridge = machine.pci_device(device.parent);
       bridge != nullptr && !has(bridges, bridge); bridge = machine.pci_device(bridge->parent)) {
    bridges.push_back(bridge);
  }
  return bridges;
}

LinkWidth link_width_of(const Machine& machine, const Gpu& gpu) {
  const PciDevice* device = machine.pci_device(gpu.address);
  return {gpu.link_width || device == nullptr ? gpu.link_width : device->link_width,
          gpu.link_width_limit || device == nullptr ? gpu.link_width_limit : device->link_width_limit};
}

bool is_narrow_by_design(const Machine& machine, const std::string& address, int width) {
  const PciDevice* device = machine.pci_device(address);
  const PciDevice* slot = device != nullptr ? machine.pci_device(device->parent) : nullptr;
  // Clouds wire T4 and A10G cards with eight lanes, and a guest cannot see the slot.
  return width >= 8 &&
         (machine.surroundings.virtual_machine || (slot != nullptr && slot->link_width_limit == width));
}

std::vector<Uplink> uplinks_above(const Machine& machine, const std::string& address) {
  const PciDevice* device = machine.pci_device(address);
  if (device == nullptr || machine.surroundings.virtual_machine) {
    return {};
  }
  // The first bridge is the device's slot. Pairs follow: a switch's upstream port, and the slot that holds
  // it.
  const auto bridges = bridges_above(machine, *device);
  std::vector<Uplink> uplinks;
  for (std::size_t i = 1; i < bridges.size(); i += 2) {
    const PciDevice& port = *bridges[i];
    const PciDevice& slot = *bridges[std::min(i + 1, bridges.size() - 1)];
    Uplink link{port.address, port.link_width ? port.link_width : slot.link_width,
                port.link_generation ? port.link_generation : slot.link_generation};
    link.due_width = common_limit(port.link_width_limit, slot.link_width_limit, link.width);
    link.due_generation =
        common_limit(port.link_generation_limit, slot.link_generation_limit, link.generation);
    uplinks.push_back(std::move(link));
  }
  return uplinks;
}

}  // namespace gpuready::snapshot
