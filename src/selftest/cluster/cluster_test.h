#pragma once

#include "selftest/cluster/launch.h"
#include "selftest/stages/stages.h"

namespace gpuready::selftest {

// Runs this rank's part of the multi-node test, and returns the exit status.
Result<int> test_cluster(const TestInput& input, const LaunchInfo& launch, const ReportPrinter& print);

}  // namespace gpuready::selftest
