#pragma once

#include <functional>

#include "probe/probe.h"
#include "setup/options.h"
#include "snapshot/target.h"

// What `plan` and `setup` do, from reading the project to the report. An error is a wrong call or unreadable
// input.
namespace gpuready::setup {

// The machine that the command runs on, and the one that it plans for.
struct PlanningMachine {
  probe::ProbeRequest probe;
  snapshot::Snapshot snapshot;
  snapshot::Target target;
};

Result<report::Report> run_plan(const SetupOptions& options, const PlanningMachine& machine,
                                const catalog::Catalog& catalog);

struct SetupDialog {
  // Shows the plan, and returns whether to install it into this folder.
  std::function<bool(const report::Report& preview, const std::string& folder)> confirm;
  // Whether the report has an error that the user has not asked to ignore.
  std::function<bool(const report::Report&)> has_error;
};

struct SetupResult {
  report::Report plan;  // empty if there is none
  report::Report outcome;
};

Result<SetupResult> run_setup(const SetupOptions& options, const PlanningMachine& machine,
                              const SetupDialog& dialog, const catalog::Catalog& catalog);

}  // namespace gpuready::setup
