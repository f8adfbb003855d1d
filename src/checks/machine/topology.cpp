#include "checks/checks.h"
#include "formats/pci_config.h"
#include "snapshot/gpus.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

class TopologyDrawing {
public:
  explicit TopologyDrawing(const CheckInput& input)
      : m_machine(input.snapshot.machine), m_gpus(snapshot::machine_gpus(m_machine, input.catalog)) {}

  Strings draw() {
    Strings roots;
    for (const snapshot::PciDevice& device : m_machine.pci) {
      if (!device.parent.empty() && m_machine.pci_device(device.parent) == nullptr &&
          leads_to(device, snapshot::PciRole::gpu, 0)) {
        add_once(roots, device.parent);
      }
    }
    for (const std::string& root : roots) {
      m_lines.push_back(root);
      draw_children(root, "", 0);
    }
    return std::move(m_lines);
  }

private:
  // Bounds the walk, since a saved snapshot could hold a loop.
  static constexpr int k_deepest = 16;

  bool leads_to(const snapshot::PciDevice& device, snapshot::PciRole role, int depth) const {
    return device.role == role ||
           (depth < k_deepest && any(m_machine.pci, [&](const snapshot::PciDevice& below) {
              return below.parent == device.address && leads_to(below, role, depth + 1);
            }));
  }

  std::vector<snapshot::PciDevice> shown_below(const std::string& address) const {
    return filtered(m_machine.pci, [&](const snapshot::PciDevice& device) {
      return device.parent == address &&
             (leads_to(device, snapshot::PciRole::gpu, 0) || leads_to(device, snapshot::PciRole::rdma, 0));
    });
  }

  std::string label(const snapshot::PciDevice& device) const {
    if (device.role == snapshot::PciRole::bridge) {
      return formats::acs_redirect_bits(device.acs_control.value_or(0)).empty() ? "" : " [ACS redirect]";
    }
    const snapshot::Gpu* gpu =
        first(m_gpus, [&](const snapshot::Gpu& candidate) { return candidate.address == device.address; });
    const std::string name = gpu != nullptr ? gpu->title()
                             : device.role == snapshot::PciRole::gpu
                                 ? "another GPU"
                                 : std::string(trim("RDMA " + device.name));
    return fmt::format(" {}{}", name, device.link_width ? fmt::format(" x{}", *device.link_width) : "");
  }

  // A run of bridges with no branch takes one line, which names only those that matter.
  void draw_children(const std::string& address, const std::string& indent, int depth) {
    const std::vector<snapshot::PciDevice> children =
        depth < k_deepest ? shown_below(address) : std::vector<snapshot::PciDevice>();
    for (std::size_t i = 0; i < children.size(); ++i) {
      snapshot::PciDevice device = children[i];
      std::string line;
      for (int hops = 0; hops < k_deepest && shown_below(device.address).size() == 1; ++hops) {
        line += label(device).empty() ? "" : fmt::format("{}{} - ", device.address, label(device));
        device = shown_below(device.address).front();
      }
      const bool last = i + 1 == children.size();
      m_lines.push_back(fmt::format("{}{} {}{}{}{}", indent, last ? "`-" : "|-", line, device.address,
                                    device.role == snapshot::PciRole::bridge ? " switch" : "",
                                    label(device)));
      draw_children(device.address, indent + (last ? "   " : "|  "), depth + 1);
    }
  }

  const snapshot::Machine& m_machine;
  std::vector<snapshot::Gpu> m_gpus;
  Strings m_lines;
};

}  // namespace

report::Section draw_topology(const CheckInput& input) {
  return {.title = "PCIe", .drawing = TopologyDrawing(input).draw()};
}

}  // namespace gpuready::checks
