#pragma once

#include "selftest/stages/stages.h"
#include "snapshot/links.h"

namespace gpuready::selftest {

// What `check` finds when only these GPUs are there, so that its findings are about them alone.
report::Report check_only(const TestInput& input, const std::vector<Device>& devices);

// The speeds that one GPU should reach. Nothing where the data does not tell.
class Expectations {
public:
  Expectations(const TestInput& input, const Device& device);

  // For a reading of the experiments on one GPU. `typical` is the median of it over the GPUs of this model.
  std::optional<Range> range_for(const Reading& reading, double typical) const;
  // Whether its way to the CPU is hidden, and so held only to a low floor.
  bool host_path_is_hidden(const Reading& reading) const;

  // For copies to another GPU. Over PCIe: the peak, one way, of the links between the two as they are now.
  std::optional<double> pcie_speed_to(const Expectations& peer) const;
  std::optional<Range> nvlink_range(const snapshot::NvlinkRoute& route) const;

  // Adds the likely reasons for a slow reading, and the fixes that go with them.
  void explain(const Reading& reading, report::Finding& finding) const;

private:
  std::optional<Range> matmul_range(const Reading& reading) const;
  std::optional<Range> host_range(const Reading& reading, double typical) const;
  std::optional<double> link_speed(std::optional<int> generation, std::optional<int> width) const;

  const Knowledge& m_known;
  Device m_device;
  GpuSpeeds m_speeds;
  bool m_coupled = false;
  bool m_virtual = false;
  std::vector<snapshot::Uplink> m_uplinks;
  std::optional<int> m_width;
  std::optional<int> m_due_width;
};

}  // namespace gpuready::selftest
