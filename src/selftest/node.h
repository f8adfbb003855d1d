#pragma once

#include "selftest/stages/stages.h"

namespace gpuready::selftest {

// One node's checks and stages, in order.
class NodeTest {
public:
  // Runs the checks that concern the chosen stages, and finds the GPUs.
  explicit NodeTest(const TestInput& input);

  void run();

  const Inventory& inventory() const { return m_inventory; }
  const Results& results() const { return m_results; }
  // Those on which NCCL works here, given nccl().changes.
  const std::vector<Device>& nccl_devices() const { return m_nccl_devices; }
  const NcclVerdict& nccl() const { return m_nccl; }

private:
  bool runs(TestStage stage);

  const TestInput& m_input;
  Results m_results;
  Inventory m_inventory;
  std::vector<Device> m_nccl_devices;
  NcclVerdict m_nccl;
};

// With its verdict, and the measurements attached.
report::Report finished_report(Results results);

}  // namespace gpuready::selftest
