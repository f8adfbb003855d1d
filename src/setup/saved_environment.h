#pragma once

#include <optional>
#include <string>

#include "os/process.h"
#include "plan/shell_settings.h"
#include "setup/project_search.h"
#include "snapshot/target.h"

namespace gpuready::setup {

// The shell settings and the .venv of a project, for `env`, `run` and `check`.
struct SavedEnvironment {
  std::string folder;
  plan::ShellSettings settings;
  std::optional<std::string> virtual_environment;
  bool is_planned = false;  // false if setup has not run, and there are only the user's own settings
  std::optional<snapshot::TargetFlags> target;

  // What `gpuready env` would change in this process, the activation included. Only a shell can load modules.
  os::VariableChanges variables() const;
};

// Nothing if the project in `folder` has no settings for gpuready. An error names the file.
Result<std::optional<SavedEnvironment>> read_saved_environment(const std::string& folder,
                                                               const ProjectSearch& search);
// The same for the nearest project. The caller will activate its .venv, so that must be trusted too.
Result<std::optional<SavedEnvironment>> find_saved_environment(const ProjectSearch& search);

// The nearest project's variables, for a job. Empty if the shell has applied them already, so that the user's
// later changes are kept. Also empty inside an Apptainer image, which has its own Python and compilers.
Result<os::VariableChanges> saved_variables(const ProjectSearch& search);

bool is_inside_image();

}  // namespace gpuready::setup
