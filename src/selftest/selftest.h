#pragma once

// `gpuready test`: runs the GPUs, their links and the user's Python, and verifies every result.

#include <set>

#include "catalog/catalog.h"
#include "probe/probe.h"

namespace gpuready::selftest {

using report::Finding;
using report::Report;
using report::Severity;

GPUREADY_ENUM(TestStage, gpus, peers, nccl, python)

struct TestOptions {
  std::set<TestStage> stages{TestStage::gpus, TestStage::peers, TestStage::nccl, TestStage::python};
  os::Seconds burn{};
  bool uses_cublas = true;
  std::optional<os::Seconds> timeout;  // replaces the timeout of every step
  // Receives every log. Without it, only the logs of failures are saved, in the cache.
  std::optional<std::string> log_folder;
  probe::ProbeRequest probe;
  // These apply under a launcher.
  bool alone = false;
  std::optional<std::string> rendezvous;
  std::optional<os::Seconds> join_timeout;
};

// Prints the report, and returns the exit status.
using ReportPrinter = std::function<Result<int>(Report)>;

// Tests this node and, under a launcher, takes part in the multi-node test, where only rank 0 calls `print`.
// Returns the exit status, which is the same on every rank.
Result<int> run_tests(const TestOptions& options, const catalog::Catalog& catalog,
                      const ReportPrinter& print);

// Runs only the Python stage, for an environment that has just been checked. Adds a section, findings and
// "measurements" to `report`; without a visible GPU, it adds only a skipped check. No other thread may be
// running. It fails only on unreadable data, and returns early when interrupted.
Result<void> test_python_stack(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog,
                               Report& report);

}  // namespace gpuready::selftest
