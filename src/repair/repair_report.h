// A repair as people and programs see it.
#pragma once

#include "install/step.h"
#include "repair/change.h"
#include "repair/shell_repairs.h"

namespace gpuready::repair {

// The "repair" member of the JSON report.
struct RepairSummary {
  std::vector<Change> changes;
  bool applied = false;
  bool verified = false;
  plan::ShellSettings variables;
  Strings removed_locks;
  std::optional<std::int64_t> undo_bytes;
  GPUREADY_FIELDS(changes, applied, verified, variables, removed_locks, undo_bytes)
};

void attach_summary(const RepairSummary& summary, report::Report& report);

// One row for each change, with its reason and its download.
report::Section describe_changes(const std::string& title, const Changes& changes, const ShellPlan& shell);

report::Finding describe_failure(const install::StepFailure& failure);

}  // namespace gpuready::repair
