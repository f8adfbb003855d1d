#pragma once

#include "selftest/cluster/rank_worker.h"

namespace gpuready::selftest {

using Nodes = std::vector<const NodeReport*>;

// Adds the nodes' findings and measurements, and names the nodes that are slow or different. The length of
// the report depends on the number of faults, and not on the number of nodes.
void merge_nodes(const std::vector<NodeReport>& nodes, const Knowledge& data, TestResults& results);

// "a, b, c, d, e and 3 more"
std::string list_nodes(const Nodes& nodes);

}  // namespace gpuready::selftest
