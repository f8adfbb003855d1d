#pragma once

#include "selftest/cluster/rank_worker.h"

namespace gpuready::selftest {

// Runs an all-reduce over all GPUs of all nodes, and then between neighbouring nodes to find a bad link.
TestResults test_cluster_all_reduce(const TestInput& input, const std::vector<NodeReport>& nodes,
                                    RankWorker& worker);

}  // namespace gpuready::selftest
