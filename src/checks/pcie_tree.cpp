#include "checks/pcie_tree.h"

#include "formats/pci_config.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

// The recursion ends, because read_snapshot() refuses a PCI tree that is deep or has a loop.
class PcieTree {
public:
  explicit PcieTree(const CheckInput& input)
      : m_machine(input.snapshot.machine), m_gpus(snapshot::machine_gpus(m_machine, input.catalog)) {}

  Strings draw() {
    Strings roots;
    for (const snapshot::PciDevice& device : m_machine.pci) {
      if (!device.parent.empty() && m_machine.pci_device(device.parent) == nullptr &&
          leads_to(device, snapshot::PciRole::gpu)) {
        add_once(roots, device.parent);
      }
    }
    for (const std::string& root : roots) {
      m_lines.push_back(root);
      draw_children(root, "");
    }
    return std::move(m_lines);
  }

private:
  bool leads_to(const snapshot::PciDevice& device, snapshot::PciRole role) const {
    return device.role == role || any(m_machine.pci, [&](const snapshot::PciDevice& child) {
             return child.parent == device.address && leads_to(child, role);
           });
  }

  std::vector<snapshot::PciDevice> children_to_draw(const std::string& address) const {
    return filtered(m_machine.pci, [&](const snapshot::PciDevice& device) {
      return device.parent == address &&
             (leads_to(device, snapshot::PciRole::gpu) || leads_to(device, snapshot::PciRole::rdma));
    });
  }

  static bool redirects(const snapshot::PciDevice& bridge) {
    return !formats::acs_redirect_bits(bridge.acs_control.value_or(0)).empty();
  }

  std::string describe(const snapshot::PciDevice& device) const {
    if (device.role == snapshot::PciRole::bridge) {
      return redirects(device) ? tr("{address} switch [ACS redirect]", device.address)
                               : tr("{address} switch", device.address);
    }
    Strings labels{device.address};
    if (const auto* gpu =
            first(m_gpus, [&](const snapshot::Gpu& g) { return g.address == device.address; })) {
      labels.push_back(gpu->title());
    } else if (device.role == snapshot::PciRole::gpu) {
      labels.push_back(tr("another GPU"));
    } else {
      labels.emplace_back(trim("RDMA " + device.name));
    }
    if (device.link_width) {
      labels.push_back(fmt::format("x{}", *device.link_width));
    }
    return join(labels, " ");
  }

  void draw_children(const std::string& address, const std::string& indent) {
    const std::vector<snapshot::PciDevice> children = children_to_draw(address);
    for (const snapshot::PciDevice& child : children) {
      // A chain of bridges without a branch takes one line, which names only those that redirect.
      snapshot::PciDevice device = child;
      Strings chain;
      while (device.role == snapshot::PciRole::bridge && children_to_draw(device.address).size() == 1) {
        if (redirects(device)) {
          chain.push_back(tr("{address} [ACS redirect]", device.address));
        }
        device = children_to_draw(device.address).front();
      }
      chain.push_back(describe(device));
      const bool is_last = &child == &children.back();
      m_lines.push_back(fmt::format("{}{} {}", indent, is_last ? "`-" : "|-", join(chain, " - ")));
      draw_children(device.address, indent + (is_last ? "   " : "|  "));
    }
  }

  const snapshot::Machine& m_machine;
  std::vector<snapshot::Gpu> m_gpus;
  Strings m_lines;
};

}  // namespace

report::Section draw_pcie_tree(const CheckInput& input) {
  return {.title = "PCIe", .drawing = PcieTree(input).draw()};
}

}  // namespace gpuready::checks
