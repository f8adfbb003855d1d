#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "snapshot/snapshot.h"

// How GPUs reach each other and the CPU.
namespace gpuready::snapshot {

struct NvlinkRoute {
  enum class Kind { unknown, none, direct, switched };

  Kind kind = Kind::unknown;
  std::optional<int> links;  // of a direct route, if NVML reports them

  bool exists() const { return kind == Kind::direct || kind == Kind::switched; }
};

// Uses the far end of each link, if NVML reports it. Otherwise it infers the routes from the GPUs' model and
// from whether there are NVSwitches.
class NvlinkTopology {
public:
  NvlinkTopology(const Machine& machine, const catalog::Catalog& catalog);

  // The GPUs are named by their PCI addresses.
  NvlinkRoute between(const std::string& one, const std::string& other) const;
  // Whether the GPU sits on a board with NVSwitches, even if its links are down.
  bool is_on_switch_board(const std::string& address) const;
  // Whether the GPU's board gives it NVLinks to all the others, even if they are down.
  bool is_on_nvlink_board(const std::string& address) const;
  // Whether the GPU is an SXM module of a kind that is normally joined to all the others.
  bool is_sxm_module(const std::string& address) const;

private:
  struct Node {
    Gpu gpu;
    bool ends_known = false;
    bool switched = false;
    bool all_joined = false;  // its board links every GPU to every other
    bool has_one_peer = false;
  };

  std::map<std::string, Node> m_nodes;
};

int active_nvlinks(const Gpu& gpu);

// The nearest bridge comes first.
std::vector<const PciDevice*> bridges_above(const Machine& machine, const PciDevice& device);

struct LinkWidth {
  std::optional<int> current;
  std::optional<int> limit;
};

// Of the GPU's own PCIe link: from NVML, or else from the PCI bus.
LinkWidth link_width_of(const Machine& machine, const Gpu& gpu);

// Whether the machine was built to give this GPU only `width` lanes.
bool is_narrow_by_design(const Machine& machine, const std::string& address, int width);

// The link from a PCIe switch towards the CPU.
struct Uplink {
  std::string address;  // of the switch
  std::optional<int> width;
  std::optional<int> generation;
  // The most that both of its ends support.
  std::optional<int> due_width;
  std::optional<int> due_generation;
};

// The uplinks between a device's own link and the CPU. None in a virtual machine, whose bridges are emulated.
std::vector<Uplink> uplinks_above(const Machine& machine, const std::string& address);

}  // namespace gpuready::snapshot
