// What a repair must respect: the environment's project, with its pins, lock file and indexes.
#pragma once

#include "install/index_settings.h"
#include "install/managed_project.h"
#include "probe/probe.h"
#include "setup/project_search.h"

namespace gpuready::repair {

struct RepairInputs {
  // As describe_python() gives it: without the folders that .pth files add.
  snapshot::Python python;
  probe::ProbeRequest probe;
  catalog::StackKnowledge stacks;
  // Nothing if the environment has no project. Then `project` has only the machine's settings.
  std::optional<std::string> project_folder;
  project::Project project;
  // The pyproject.toml beside the project's uv.lock.
  install::ManagedProject managed;
  install::IndexSettings indexes;
  std::string torch_index;  // without a password
  // The project's conditions on versions, as far as they apply to this Python.
  std::vector<project::Dependency> pins;
  std::vector<project::Dependency> overrides;
  // What `uv sync` would install. Empty unless it installs into this environment.
  std::vector<project::LockedPackage> locked;

  // Null if the project allows that version.
  const project::Dependency* pin_against(const std::string& name, const std::string& version) const;
};

// Runs none of the project's code.
Result<RepairInputs> read_repair_inputs(const snapshot::Environment& environment,
                                        const probe::ProbeRequest& probe, const setup::ProjectSearch& search,
                                        const std::optional<std::string>& torch_index,
                                        const catalog::Catalog& catalog);

// The packages that always require this one. If there are none, it is there for the user's own code.
Strings dependents_of(const std::string& name, const snapshot::Environment& environment);

// The requirements that apply to this Python: those of one extra, or those that always do.
std::vector<formats::Requirement> requirements_of(const snapshot::Package& package,
                                                  const snapshot::Python& python,
                                                  const std::string& extra = "");

}  // namespace gpuready::repair
