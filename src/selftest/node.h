#pragma once

#include "selftest/stages/stages.h"

namespace gpuready::selftest {

// Runs the checks and the stages on one node.
struct NodeTest {
  // Runs the checks that concern the chosen stages, and finds the GPUs.
  explicit NodeTest(const TestInput& test_input);
  void run();

  const TestInput& input;
  TestResults results;
  Inventory inventory;
  NcclVerdict nccl;
};

// Adds the verdict and attaches the measurements.
Report finished_report(TestResults results);

}  // namespace gpuready::selftest
