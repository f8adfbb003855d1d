#pragma once

#include <optional>

#include "catalog/catalog.h"

namespace gpuready::monitor {

struct InspectOptions {
  std::optional<int> pid;  // any process of the job
  std::optional<double> hang_after;
  // Read the stacks once, and judge nothing.
  bool only_stacks = false;
};

// What a running job is doing, and why it is stuck or slow. It only reads.
Result<report::Report> inspect_job(const InspectOptions& options, const catalog::Catalog& catalog);

}  // namespace gpuready::monitor
