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
  std::optional<int> links;  // of a direct route, where NVML tells

  bool exists() const { return kind == Kind::direct || kind == Kind::switched; }
};

// Goes by the ends of each link, as NVML gives them. Without those, it goes by the signs of a switch and by
// the GPUs' model.
class NvlinkTopology {
public:
  NvlinkTopology(const Machine& machine, const catalog::Catalog& catalog);

  // The GPUs are named by their PCI addresses.
  NvlinkRoute between(const std::string& one, const std::string& other) const;
  // Whether the GPU sits on a board with NVSwitches, even if its links are down.
  bool is_on_switch_board(const std::string& address) const;
  // Whether the GPU's board gives it NVLinks to all the others, even if they are down.
  bool is_on_nvlink_board(const std::string& address) const;
  // Whether the GPU is of a form that boards join by NVLink, whatever this one does.
  bool is_module(const std::string& address) const;

private:
  struct Member {
    Gpu gpu;
    bool ends_known = false;
    bool switched = false;
    bool all_joined = false;  // by its board
    bool has_one_peer = false;
  };

  std::map<std::string, Member> m_members;
};

int active_nvlinks(const Gpu& gpu);

// Nearest first.
std::vector<const PciDevice*> bridges_above(const Machine& machine, const PciDevice& device);

// Whether a GPU that runs on fewer lanes than it has was built in that way.
bool is_narrow_by_design(const Machine& machine, const std::string& address, int width);

// The link from a PCIe switch towards the CPU.
struct Uplink {
  std::string address;  // of the switch
  std::optional<int> width;
  std::optional<int> generation;
  // What both of its ends can do.
  std::optional<int> due_width;
  std::optional<int> due_generation;
};

// Those between a device's own link and the CPU. None in a virtual machine, whose bridges are invented.
std::vector<Uplink> uplinks_above(const Machine& machine, const std::string& address);

}  // namespace gpuready::snapshot
