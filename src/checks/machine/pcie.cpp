// ACS and the IOMMU, where they stand between devices that copy straight to each other.
#include <map>

#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "formats/pci_config.h"
#include "snapshot/gpus.h"
#include "snapshot/links.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

using Bridges = std::vector<const snapshot::PciDevice*>;

struct PeerPath {
  std::string ends;
  // Traffic turns at the first bridge that the two share, so that one and those above are not on the path.
  Bridges bridges;
  bool shares_switch = false;
  // Why the two will not copy over PCIe anyway, if so.
  std::string unused;
};

PeerPath path_between(const snapshot::Machine& machine, const snapshot::PciDevice& one,
                      const snapshot::PciDevice& other) {
  const Bridges up = snapshot::bridges_above(machine, one);
  const Bridges down = snapshot::bridges_above(machine, other);
  PeerPath path{.bridges =
                    filtered(up, [&](const snapshot::PciDevice* bridge) { return !has(down, bridge); })};
  path.shares_switch = path.bridges.size() < up.size();
  append(path.bridges, filtered(down, [&](const snapshot::PciDevice* bridge) { return !has(up, bridge); }));
  return path;
}

std::vector<PeerPath> peer_paths(const CheckInput& input, const std::vector<snapshot::Gpu>& gpus) {
  const snapshot::Machine& machine = input.snapshot.machine;
  const snapshot::NvlinkTopology nvlink(machine, input.catalog);
  std::vector<PeerPath> paths;
  for (const snapshot::Gpu& gpu : gpus) {
    const snapshot::PciDevice* device = machine.pci_device(gpu.address);
    if (device == nullptr || snapshot::is_coupled(gpu, input.catalog)) {
      continue;
    }
    const std::string unused =
        snapshot::is_consumer(gpu, input.catalog) ? "GeForce cards do not copy to each other directly" : "";
    for (const snapshot::Gpu& other : gpus) {
      if (const snapshot::PciDevice* peer =
              other.index > gpu.index ? machine.pci_device(other.address) : nullptr) {
        PeerPath& path = paths.emplace_back(path_between(machine, *device, *peer));
        path.ends = fmt::format("GPU {} and GPU {}", gpu.index, other.index);
        if (gpu.mig_instances || other.mig_instances) {
          path.unused = "MIG instances do not copy to other GPUs directly";
        } else {
          path.unused =
              nvlink.between(gpu.address, other.address).exists() ? "these GPUs copy over NVLink" : unused;
        }
      }
    }
    for (const snapshot::PciDevice& card : machine.pci) {
      if (PeerPath path =
              card.role == snapshot::PciRole::rdma ? path_between(machine, *device, card) : PeerPath();
          path.shares_switch) {
        path.ends = fmt::format("GPU {} and its network card {}", gpu.index,
                                card.name.empty() ? card.address : card.name);
        path.unused = unused;
        paths.push_back(std::move(path));
      }
    }
  }
  std::stable_partition(paths.begin(), paths.end(), [](const PeerPath& path) { return path.unused.empty(); });
  return paths;
}

// Paths in use come first. Once one of them is redirected, the harmless bridges stay out of the finding.
void judge_acs(const CheckInput& input, const std::vector<PeerPath>& paths, report::Report& report) {
  report::Finding finding{cause::pcie_acs_redirect, report::Severity::note, "PCIe"};
  Strings addresses;
  std::string excuse;
  for (const PeerPath& path : paths) {
    for (const snapshot::PciDevice* bridge : path.bridges) {
      const Strings bits = formats::acs_redirect_bits(bridge->acs_control.value_or(0));
      if (!bridge->acs_control) {
        report.skip({cause::pcie_acs_redirect},
                    "the PCIe bridges' configuration space reads short, as it does without root; run "
                    "gpuready with sudo on the host");
      } else if (!bits.empty() && !has(addresses, bridge->address) &&
                 (path.unused.empty() || finding.severity == report::Severity::note)) {
        addresses.push_back(bridge->address);
        finding.evidence.push_back(
            fmt::format("bridge {} has {} on, between {}", bridge->address, format_list(bits), path.ends));
        finding.severity = path.unused.empty() ? report::Severity::warning : finding.severity;
        excuse = path.unused;
      }
    }
  }
  if (addresses.empty()) {
    return;
  }
  if (input.snapshot.machine.surroundings.virtual_machine) {
    finding.severity = report::Severity::note;
    excuse = "a virtual machine needs it";
  }
  finding.subject = counted(addresses.size(), "PCIe bridge");
  finding.summary = finding.severity == report::Severity::warning
                        ? "ACS sends direct copies between these devices through the CPU, which can make "
                          "them very slow, hang them or corrupt them."
                        : fmt::format("ACS redirection is on, which is expected and can stay: {}.", excuse);
  if (finding.severity == report::Severity::warning) {
    finding.values = {{fix::bridges, addresses},
                      {fix::kernel_option, {"pci=disable_acs_redir=" + join(addresses, ";")}}};
  }
  report.add(std::move(finding));
}

void judge_iommu(const CheckInput& input, const std::vector<snapshot::Gpu>& gpus, const PeerPath& likeliest,
                 report::Report& report) {
  const snapshot::Machine& machine = input.snapshot.machine;
  Strings evidence;
  for (const snapshot::Gpu& gpu : gpus) {
    const snapshot::PciDevice* device = machine.pci_device(gpu.address);
    if (device != nullptr && device->iommu == "") {
      report.skip({cause::iommu_translating}, "this kernel does not show the IOMMU's mode");
    } else if (device != nullptr && device->iommu.value_or("").starts_with("DMA")) {
      evidence.push_back(
          fmt::format("the IOMMU group of GPU {} ({}) has type {}", gpu.index, gpu.address, *device->iommu));
    }
  }
  const std::string excuse =
      machine.surroundings.virtual_machine ? "this is a virtual machine" : likeliest.unused;
  if (!evidence.empty()) {
    report.add(
        {cause::iommu_translating, excuse.empty() ? report::Severity::warning : report::Severity::note,
         "IOMMU",
         excuse.empty()
             ? "The IOMMU translates the GPUs' addresses, which NVIDIA does not support for "
               "direct copies over PCIe."
             : fmt::format("The IOMMU translates the GPUs' addresses, which can stay: {}.", excuse),
         evidence,
         excuse.empty()
             ? report::FixValues{{fix::kernel_option,
                                  {machine.platform == "aarch64" ? "iommu.passthrough=1" : "iommu=pt"}}}
             : report::FixValues()});
  }
}

}  // namespace

void check_pcie(const CheckInput& input, report::Report& report) {
  const snapshot::Machine& machine = input.snapshot.machine;
  const std::vector<snapshot::Gpu> gpus = snapshot::visible_gpus(input.snapshot, input.catalog).gpus;
  const std::vector<PeerPath> paths = peer_paths(input, gpus);
  const auto unplaced = [&](const snapshot::Gpu& gpu) {
    return machine.pci_device(gpu.address) == nullptr || machine.pci_device(gpu.address)->parent.empty();
  };
  if (gpus.size() > 1 && any(gpus, unplaced)) {
    report.skip({cause::pcie_acs_redirect}, "the GPUs' places on the PCIe bus cannot be seen from here");
  } else if (!paths.empty() && machine.surroundings.virtual_machine) {
    report.skip({cause::pcie_acs_redirect}, "a virtual machine cannot see the host's PCIe bridges");
  }
  if (!paths.empty()) {
    judge_acs(input, paths, report);
    judge_iommu(input, gpus, paths.front(), report);
  }
  if (!paths.empty() || input.detail == Detail::verbose) {
    report.sections.push_back(draw_topology(input));
  }
}

}  // namespace gpuready::checks
