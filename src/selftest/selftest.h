#pragma once

// Proves the GPUs, their links and the user's Python by running them.

#include <set>

#include "catalog/catalog.h"
#include "probe/probe.h"

namespace gpuready::selftest {

GPUREADY_ENUM(TestStage, gpus, peers, nccl, python)

struct TestOptions {
  std::set<TestStage> stages{TestStage::gpus, TestStage::peers, TestStage::nccl, TestStage::python};
  os::Seconds burn{};
  bool uses_cublas = true;
  // In place of each kind of step's own.
  std::optional<os::Seconds> patience;
  // Where every log is kept. Without it, those of failures go to the cache.
  std::optional<std::string> log_folder;
  // For the machine's files, and the driver's deadline.
  probe::ProbeRequest probe;
  // For a job on several nodes.
  bool alone = false;
  std::optional<std::string> rendezvous;
  std::optional<os::Seconds> join_patience;
};

// Reads the environment's packages only if a chosen stage depends on them: on a cold disk that takes seconds.
Result<snapshot::Snapshot> snapshot_for_tests(const TestOptions& options, const catalog::Catalog& catalog);

// Prints the report, and gives the exit status.
using ReportPrinter = std::function<Result<int>(report::Report)>;

// Tests this node and, under a launcher, takes part in the test of the whole job, whose report rank 0 alone
// prints. Returns the exit status, which is the same on every rank. Call defer_interruptions() first.
Result<int> run_tests(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog,
                      const TestOptions& options, const ReportPrinter& print);

// The last stage alone, for an environment that has just been checked: adds a section, findings and
// "measurements" to `report`. Without a GPU that programs here can see, it adds only what was not checked.
// No other thread may be running. It fails only on unreadable data, and returns early when interrupted.
Result<void> test_python_stack(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog,
                               report::Report& report);

}  // namespace gpuready::selftest
