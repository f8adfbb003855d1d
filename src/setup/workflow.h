#pragma once

#include <functional>

#include "probe/probe.h"
#include "setup/options.h"
#include "snapshot/target.h"

// What `plan` and `setup` do, from reading the project to the report. An error is a wrong call or unreadable
// input.
namespace gpuready {

// The machine that the command runs on, and the one that it plans for.
struct PlanningMachine {
  ProbeRequest probe;
  Snapshot snapshot;
  Target target;
};

Result<Report> run_plan(const SetupOptions& options, const PlanningMachine& machine, const Catalog& catalog);

struct SetupDialog {
  // Shows the plan, and returns whether to install it into this folder.
  std::function<bool(const Report& preview, const std::string& folder)> confirm;
  // Whether the report has an error that the user has not asked to ignore.
  std::function<bool(const Report&)> has_error;
};

struct SetupResult {
  Report plan;  // empty if there is none
  Report outcome;
};

Result<SetupResult> run_setup(const SetupOptions& options, const PlanningMachine& machine,
                              const SetupDialog& dialog, const Catalog& catalog);

}  // namespace gpuready
