// The command `fix`. A refusal or a failed change is a finding in the report. An error is a wrong call or
// unreadable input.
#pragma once

#include "repair/attempts.h"

namespace gpuready::repair {

struct RepairRequest {
  probe::ProbeRequest probe;
  setup::ProjectSearch search;
  std::optional<std::string> torch_index;
  bool is_dry_run = false;
  Examiner examine;
  // Shows the changes, and returns whether to make them. Empty if nobody can be asked.
  std::function<bool(const report::Report& preview)> confirm;
};

Result<report::Report> run_repair(const RepairRequest& request, const catalog::Catalog& catalog);

// Takes the last repair back, or one that was interrupted. It uses no network.
Result<report::Report> run_undo(const RepairRequest& request, const catalog::Catalog& catalog);

}  // namespace gpuready::repair
