#pragma once

#include "install/environment_sync.h"
#include "install/managed_project.h"
#include "plan/shell_settings.h"

namespace gpuready::install {

// A bundle is the folder that `setup --download` fills and `setup --from` installs from.
enum class BundleUse { none, filling, installing };

// Everything that is needed to write a project and install it.
struct InstallRequest {
  const project::Project& project;
  const ManagedProject& managed;
  const plan::Stack& stack;
  const plan::PlanProblem& problem;
  const Uv& uv;
  std::string environment;
  std::string pyproject;   // the new text of that file
  std::string python_pin;  // for .python-version; empty to leave that file alone
  Strings planned;         // the names of all packages
  // Versions to force into the lock file, such as "peft==0.13.2". Later runs of `uv lock` keep them.
  Strings locked_versions;
  plan::ShellSettings shell;  // for builds
  BundleUse bundle_use = BundleUse::none;
  std::string bundle;

  EnvironmentSync environment_sync() const;
};

// Unless it succeeds, the project's files are restored. `build_imports` has the undeclared modules that each
// package's build imports. With the outcome build_lacks_import, the missing module has been added to it.
Result<InstallOutcome> install_project(const InstallRequest& request,
                                       std::map<std::string, Strings>& build_imports, report::Report& report);

// Removes what a killed run left beside the project's files. Call it before they are read.
void recover_project_files(const std::string& folder);

// Makes uv download the Python if it is not installed. The error is uv's last line.
Result<void> obtain_python(const plan::PythonOption& python, const Uv& uv);

}  // namespace gpuready::install
