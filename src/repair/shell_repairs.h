// The repairs that are not packages: variables to save in the project, and stale build locks.
#pragma once

#include <functional>

#include "repair/diagnosis.h"
#include "repair/inputs.h"
#include "repair/undo_record.h"

namespace gpuready::repair {

struct ShellPlan {
  plan::ShellSettings settings;
  Strings locks;
  // The reason for each variable's name and each lock's path.
  std::map<std::string, std::string> reasons;
  std::vector<Fault> cured;
  os::VariableChanges old_values;

  bool empty() const { return reasons.empty(); }
};

// Tries each variable that a finding advises, in this process, and keeps those that cure it. They stay set,
// and `diagnosis` becomes the one with them. `examine` runs the checks again.
Result<ShellPlan> plan_shell(Diagnosis& diagnosis, const RepairInputs& inputs,
                             const catalog::Catalog& catalog,
                             const std::function<Result<Diagnosis>()>& examine);

Result<void> apply_shell(const ShellPlan& plan, const RepairInputs& inputs, const UndoRecord& record);

// Applies the changes to this process, and returns those that take them back.
os::VariableChanges exchange_variables(const os::VariableChanges& changes);

}  // namespace gpuready::repair
