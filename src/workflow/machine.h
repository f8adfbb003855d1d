#pragma once

#include "probe/probe.h"
#include "snapshot/target.h"
#include "workflow/checked_project.h"

namespace gpuready::workflow {

// Which machine and environment to read, and which machine (the target) to judge them for.
struct MachineOptions {
  setup::ProjectSearch search;
  Strings code_paths;  // the user's own Python files and folders
  std::optional<std::string> python;
  bool no_cache = false;
  std::optional<std::string> root;  // a copy of a machine's /sys, /proc and /etc
  std::optional<std::int64_t> driver_timeout_seconds;
  snapshot::TargetFlags target;
  std::optional<std::string> target_snapshot;

  // If true, this machine's GPUs do not matter.
  bool names_gpus() const { return !target.gpus.empty() || target_snapshot; }
};

// Does not look for a project.
Result<probe::ProbeRequest> make_probe_request(const MachineOptions& options);

// A request that includes the environment of the project.
struct ProjectProbe {
  probe::ProbeRequest request;
  CheckedProject project;
};
Result<ProjectProbe> make_project_probe(const MachineOptions& options);
Result<snapshot::Snapshot> take_project_snapshot(const MachineOptions& options,
                                                 const catalog::Catalog& catalog);

// The machine of the target snapshot, or else of `snapshot`, with the parts that the options replace.
Result<snapshot::Target> choose_target(const MachineOptions& options, const snapshot::Snapshot& snapshot,
                                       const catalog::Catalog& catalog);

// The same, but on a machine without a GPU the target that the project has saved comes before this one.
Result<snapshot::Target> choose_project_target(const MachineOptions& options,
                                               const snapshot::Snapshot& snapshot,
                                               const CheckedProject& project,
                                               const catalog::Catalog& catalog);

// The error names the file.
Result<snapshot::Snapshot> load_snapshot(const std::string& path);
// How a message names a file, which may be "-".
std::string input_name(const std::string& path);

}  // namespace gpuready::workflow
