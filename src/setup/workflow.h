#pragma once

#include <functional>

#include "probe/probe.h"
#include "setup/options.h"
#include "snapshot/target.h"

// The commands `plan` and `setup`. A refusal or a failed installation is a finding in the report. An error is
// a wrong call or unreadable input.
namespace gpuready::setup {

// How to read this machine, and which machine to plan for.
struct MachineOptions {
  probe::ProbeRequest probe;
  bool names_gpus = false;  // the flags name the target's GPUs
  std::function<Result<snapshot::Target>(const snapshot::Snapshot&)> choose_target;
};

Result<report::Report> run_plan(const SetupOptions& options, const MachineOptions& machine,
                                const catalog::Catalog& catalog);

struct SetupDialog {
  // Shows the plan, and returns whether to install it into this folder.
  std::function<bool(const report::Report& preview, const std::string& folder)> confirm;
  // Whether the report has an error that the user has not asked to ignore.
  std::function<bool(const report::Report&)> has_error;
  // The final report appears on the same screen as the preview, so it need not repeat the plan.
  bool is_preview_kept = false;
};

Result<report::Report> run_setup(const SetupOptions& options, const MachineOptions& machine,
                                 const SetupDialog& dialog, const catalog::Catalog& catalog);

}  // namespace gpuready::setup
