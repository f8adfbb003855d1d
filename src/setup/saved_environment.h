#pragma once

#include <optional>
#include <string>

#include "os/process.h"
#include "plan/shell_settings.h"
#include "setup/project_search.h"
#include "snapshot/target.h"

namespace gpuready::setup {

struct SavedEnvironment {
  std::string folder;
  plan::ShellSettings settings;
  std::optional<std::string> virtual_environment;
  bool is_planned = false;  // by setup; otherwise it has only the user's own settings
  std::optional<snapshot::TargetFlags> target;

  // What `gpuready env` would change in this process, the activation included. Only a shell can load modules.
  os::VariableChanges variables() const;
};

// That of the project in `folder`; nothing if it has no settings of gpuready's. An error names the file.
Result<std::optional<SavedEnvironment>> read_saved_environment(const std::string& folder,
                                                               const ProjectSearch& search);
// That of the nearest project, to be obeyed: another user's .venv is an error too.
Result<std::optional<SavedEnvironment>> find_saved_environment(const ProjectSearch& search);

// The nearest project's variables, for a job. There are none when the shell has applied them already, so that
// its later changes stand, nor inside an Apptainer image, which has its own Python and compilers.
Result<os::VariableChanges> saved_variables(const ProjectSearch& search);

bool is_inside_image();

}  // namespace gpuready::setup
