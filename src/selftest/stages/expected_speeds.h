#pragma once

#include "selftest/stages/stages.h"
#include "snapshot/links.h"

namespace gpuready::selftest {

// The speeds that one GPU should reach, given its model and links. An unknown speed is never guessed.
class ExpectedSpeeds {
public:
  ExpectedSpeeds(const TestInput& input, const Device& device);

  // For a reading on a single GPU. `median` is that reading's median over the GPUs of this model.
  std::optional<SpeedRange> range_for(const Reading& reading, double median) const;
  // True in a virtual machine, which cannot see the links between the GPU and the CPU. A lower limit applies.
  bool host_path_is_hidden(const Reading& reading) const;

  // The one-way peak of the slowest PCIe link from this GPU up to the switch that it shares with `peer`.
  std::optional<double> pcie_speed_to(const ExpectedSpeeds& peer) const;
  std::optional<SpeedRange> nvlink_range(const snapshot::NvlinkRoute& route) const;

  // Adds the likely reasons for a slow reading, and their fixes.
  void add_slowness_reasons(const Reading& reading, Finding& finding) const;

private:
  std::optional<SpeedRange> matmul_range(const Reading& reading) const;
  std::optional<SpeedRange> host_range(const Reading& reading, double median) const;
  std::optional<double> link_speed(std::optional<int> generation, std::optional<int> width) const;

  const Knowledge& m_data;
  Device m_device;
  GpuSpeeds m_speeds;
  bool m_coupled = false;  // joined to the CPU without PCIe
  bool m_virtual = false;
  std::vector<snapshot::Uplink> m_uplinks;
  std::optional<int> m_width;
  std::optional<int> m_expected_width;
};

}  // namespace gpuready::selftest
