#pragma once

#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "report/report.h"
#include "snapshot/snapshot.h"
#include "snapshot/target.h"

namespace gpuready::checks {

using report::Finding;
using report::Report;
using report::Severity;

enum class Detail { normal, verbose };

struct CheckInput {
  const snapshot::Snapshot& snapshot;
  const snapshot::Target& target;
  const catalog::Catalog& catalog;
  Detail detail = Detail::normal;

  // Throws if there is none: a check that calls it must need Fact::environment.
  const snapshot::Environment& environment() const { return snapshot.environment.value(); }
};

// Checks run in this order, and within a topic in the order of their file names. A fault in an early topic
// often causes those in later ones.
enum class Topic { driver, gpus, pcie, limits, nccl, disks, installation, torch, libraries, packages };

// Runs every check. The first section of the report is summarize().
Report run_checks(const CheckInput& input);
// Runs the checks of these topics, or all of them if the list is empty. It gives no summary or verdict.
Report run_topics(const CheckInput& input, const std::vector<Topic>& topics);

enum class LastSummaryRow { python, torch, files_read };

// One row each for the machine, the GPUs, the driver, Python, torch and the files that were read.
report::Section summarize(const CheckInput& input, LastSummaryRow last = LastSummaryRow::files_read);

// Why work that needs torch is skipped in an environment without it.
std::string no_torch_reason();

}  // namespace gpuready::checks
