#pragma once

#include "selftest/experiments/driver.h"

namespace gpuready::selftest {

struct PairOrders {
  std::vector<Device> devices;
  KernelCode code;
  std::size_t bytes = 0;
};

// Places in PairOrders::devices, in the order of the experiment's steps.
std::vector<std::pair<std::size_t, std::size_t>> pairs_of(std::size_t count);

// A step's readings are named by method, and their detail is the route, "GPU 0 to GPU 1". The trial's note
// under the step's name says what joins the two: "nvlink", "pcie", or "host" without direct access.
Experiment pair_experiment(const PairOrders& orders, os::Seconds patience);

std::string route_name(const Device& from, const Device& to);

}  // namespace gpuready::selftest
