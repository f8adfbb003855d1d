// GPUs and RDMA cards copy directly to each other over PCIe. ACS redirection on a bridge between them, or an
// IOMMU that translates addresses, makes those copies slow or wrong. Both are common and often harmless, so
// they are a warning only on a path that copies will really take.
#include "checks/registry.h"
#include "formats/pci_config.h"
#include "snapshot/gpus.h"
#include "snapshot/links.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

using Bridges = std::vector<const snapshot::PciDevice*>;

struct PeerPath {
  // Traffic turns at the first bridge that both ends share, so that one and those above are not on the path.
  Bridges bridges;
  bool shares_switch = false;
  int gpu = 0;
  std::optional<int> other_gpu;
  std::string network_card;  // the other end, if that is no GPU
  // Set if no direct copy takes this path.
  std::optional<std::string> why_unused;
};

PeerPath path_between(const snapshot::Machine& machine, const snapshot::PciDevice& one,
                      const snapshot::PciDevice& other) {
  const Bridges up = snapshot::bridges_above(machine, one);
  const Bridges down = snapshot::bridges_above(machine, other);
  PeerPath path{filtered(up, [&](const snapshot::PciDevice* bridge) { return !has(down, bridge); })};
  path.shares_switch = path.bridges.size() < up.size();
  append(path.bridges, filtered(down, [&](const snapshot::PciDevice* bridge) { return !has(up, bridge); }));
  return path;
}

// The paths that are used come first.
std::vector<PeerPath> peer_paths(const CheckInput& input, const std::vector<snapshot::Gpu>& gpus) {
  const snapshot::Machine& machine = input.snapshot.machine;
  const snapshot::NvlinkTopology nvlink(machine, input.catalog);
  std::vector<PeerPath> paths;
  for (const snapshot::Gpu& gpu : gpus) {
    const snapshot::PciDevice* device = machine.pci_device(gpu.address);
    if (device == nullptr || snapshot::is_coupled(gpu, input.catalog)) {
      continue;
    }
    const bool is_geforce = snapshot::is_consumer(gpu, input.catalog);
    const auto add = [&](PeerPath path) -> PeerPath& {
      path.gpu = gpu.index;
      if (is_geforce) {
        path.why_unused = tr("GeForce cards do not copy to each other directly");
      }
      return paths.emplace_back(std::move(path));
    };
    for (const snapshot::Gpu& other : gpus) {
      if (const snapshot::PciDevice* peer = machine.pci_device(other.address);
          peer != nullptr && other.index > gpu.index) {
        PeerPath& path = add(path_between(machine, *device, *peer));
        path.other_gpu = other.index;
        if (gpu.mig_instances || other.mig_instances) {
          path.why_unused = tr("MIG instances do not copy to other GPUs directly");
        } else if (nvlink.between(gpu.address, other.address).exists()) {
          path.why_unused = tr("these GPUs copy over NVLink");
        }
      }
    }
    for (const snapshot::PciDevice& card : machine.pci) {
      if (card.role != snapshot::PciRole::rdma) {
        continue;
      }
      if (PeerPath path = path_between(machine, *device, card); path.shares_switch) {
        add(std::move(path)).network_card = card.name.empty() ? card.address : card.name;
      }
    }
  }
  std::stable_partition(paths.begin(), paths.end(), [](const PeerPath& path) { return !path.why_unused; });
  return paths;
}

std::string describe_redirection(const snapshot::PciDevice& bridge, const Strings& bits,
                                 const PeerPath& path) {
  return path.other_gpu ? tr("bridge {address} has {bits} on, between GPU {one} and GPU {other}",
                             bridge.address, format_list(bits), path.gpu, *path.other_gpu)
                        : tr("bridge {address} has {bits} on, between GPU {gpu} and its network card {card}",
                             bridge.address, format_list(bits), path.gpu, path.network_card);
}

void check_acs(const CheckInput& input, const std::vector<PeerPath>& paths, Report& report) {
  Strings addresses;
  Strings evidence;
  std::optional<std::string> why_harmless;
  for (const PeerPath& path : paths) {
    // Once a used path is redirected, the bridges of unused paths stay out of the finding.
    const bool is_relevant = !path.why_unused || addresses.empty() || why_harmless;
    for (const snapshot::PciDevice* bridge : path.bridges) {
      const Strings bits = formats::acs_redirect_bits(bridge->acs_control.value_or(0));
      if (!bridge->acs_control) {
        report.skip({cause::pcie_acs_redirect},
                    tr("the PCIe bridges' configuration space reads short, as it does without root; run "
                       "gpuready with sudo on the host"));
      } else if (!bits.empty() && !has(addresses, bridge->address) && is_relevant) {
        addresses.push_back(bridge->address);
        evidence.push_back(describe_redirection(*bridge, bits, path));
        why_harmless = path.why_unused;
      }
    }
  }
  if (addresses.empty()) {
    return;
  }
  if (input.snapshot.machine.surroundings.virtual_machine) {
    why_harmless = tr("a virtual machine needs it");
  }
  const std::string subject = tr_plural("{count} PCIe bridge", "{count} PCIe bridges", addresses.size());
  if (why_harmless) {
    report.add({cause::pcie_acs_redirect, Severity::note, subject,
                tr("ACS redirection is on, which is expected and can stay: {reason}.", *why_harmless),
                evidence});
  } else {
    report.add({cause::pcie_acs_redirect,
                Severity::warning,
                subject,
                tr("ACS sends direct copies between these devices through the CPU, which can make them very "
                   "slow, hang them or corrupt them."),
                evidence,
                {{fix::bridges, addresses},
                 {fix::kernel_option, {"pci=disable_acs_redir=" + join(addresses, ";")}}}});
  }
}

void check_iommu(const snapshot::Machine& machine, const std::vector<snapshot::Gpu>& gpus,
                 std::optional<std::string> why_harmless, Report& report) {
  Strings evidence;
  for (const snapshot::Gpu& gpu : gpus) {
    const snapshot::PciDevice* device = machine.pci_device(gpu.address);
    if (device != nullptr && device->iommu == "") {
      report.skip({cause::iommu_translating}, tr("this kernel does not show the IOMMU's mode"));
    } else if (device != nullptr && device->iommu.value_or("").starts_with("DMA")) {
      evidence.push_back(tr("the IOMMU group of GPU {index} ({address}) has type {type}", gpu.index,
                            gpu.address, *device->iommu));
    }
  }
  if (evidence.empty()) {
    return;
  }
  if (machine.surroundings.virtual_machine) {
    why_harmless = tr("this is a virtual machine");
  }
  if (why_harmless) {
    report.add({cause::iommu_translating, Severity::note, "IOMMU",
                tr("The IOMMU translates the GPUs' addresses, which can stay: {reason}.", *why_harmless),
                evidence});
  } else {
    report.add(
        {cause::iommu_translating,
         Severity::warning,
         "IOMMU",
         tr("The IOMMU translates the GPUs' addresses, which NVIDIA does not support for direct copies over "
            "PCIe."),
         evidence,
         {{fix::kernel_option, {machine.platform == "aarch64" ? "iommu.passthrough=1" : "iommu=pt"}}}});
  }
}

// Draws the parts of the PCIe tree that lead to GPUs, with the RDMA cards beside them. The recursion ends,
// because read_snapshot() refuses a PCI tree that is deep or has a loop.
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
    if (const auto* gpu = first(m_gpus, [&](const auto& each) { return each.address == device.address; })) {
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

void check_peer_copies(const CheckInput& input, Report& report) {
  const snapshot::Machine& machine = input.snapshot.machine;
  const std::vector<snapshot::Gpu> gpus = snapshot::visible_gpus(input.snapshot, input.catalog).gpus;
  const std::vector<PeerPath> paths = peer_paths(input, gpus);
  const auto has_no_parent = [&](const snapshot::Gpu& gpu) {
    return machine.pci_device(gpu.address) == nullptr || machine.pci_device(gpu.address)->parent.empty();
  };
  if (gpus.size() > 1 && any(gpus, has_no_parent)) {
    report.skip({cause::pcie_acs_redirect}, tr("the GPUs' places on the PCIe bus cannot be seen from here"));
  } else if (!paths.empty() && machine.surroundings.virtual_machine) {
    report.skip({cause::pcie_acs_redirect}, tr("a virtual machine cannot see the host's PCIe bridges"));
  }
  if (!paths.empty()) {
    check_acs(input, paths, report);
    check_iommu(machine, gpus, paths.front().why_unused, report);
  }
  if (!paths.empty() || input.detail == Detail::verbose) {
    report.sections.push_back({.title = "PCIe", .drawing = PcieTree(input).draw()});
  }
}

}  // namespace

Check peer_copies_check() {
  return {.topic = Topic::pcie,
          .causes = {cause::pcie_acs_redirect, cause::iommu_translating},
          .needs = {Fact::visible_gpu},
          .run = check_peer_copies};
}

}  // namespace gpuready::checks
