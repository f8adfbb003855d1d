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
report::Section describe_changes(const std::string& title, const Changes& changes, const ShellPlan& shell,
                                 const RepairInputs& inputs);

// How to get the saved variables, and how to undo.
std::vector<report::Row> describe_next_steps(const ShellPlan& shell, const RepairInputs& inputs,
                                             const UndoRecord& record);

// For a repair that was not made: the verdict, and the only fix of the faults that it cures, become the
// command that makes it. `typed` is the present command from its name on.
void offer_repair(const Strings& typed, const std::vector<Fault>& cured, report::Report& report);

// `reasons` are by index.
std::vector<report::Finding> describe_unreachable(const std::map<std::string, std::string>& reasons);

report::Finding describe_failure(const install::StepFailure& failure);

}  // namespace gpuready::repair
