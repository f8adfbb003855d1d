#pragma once

#include "checks/checks.h"

namespace gpuready::checks {

// Draws the parts of the PCIe tree that lead to GPUs, with the RDMA cards beside them.
report::Section draw_pcie_tree(const CheckInput& input);

}  // namespace gpuready::checks
