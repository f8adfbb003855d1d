#pragma once

#include "install/environment_sync.h"
#include "install/managed_project.h"
#include "install/uv.h"
#include "plan/shell_settings.h"

namespace gpuready::install {

// A bundle is the folder that `setup --download` fills and `setup --from` installs from.
enum class BundleUse { none, filling, installing };

// All that is needed to write a project and install it.
struct InstallOrder {
  const project::Project& project;
  const ManagedProject& managed;
  const plan::Stack& stack;
  const plan::PlanProblem& problem;
  const Uv& uv;
  std::string environment;
  std::string pyproject;
  std::string python_pin;  // for .python-version; empty to leave that file alone
  Strings planned;         // the names of all the packages
  // Versions that the lock must take, such as "peft==0.13.2". Later locks keep them, as they keep any other.
  Strings locked_versions;
  plan::ShellSettings shell;  // for builds
  BundleUse bundle_use = BundleUse::none;
  std::string bundle;

  EnvironmentSync environment_sync() const;
};

enum class Installation {
  installed,
  locked_only,  // the target has another processor
  // The project cannot be locked for all its extras, platforms and Pythons. The report has no finding for
  // this, or for the next: both call for another plan.
  cannot_lock_in_place,
  build_lacks_import,
  failed
};

// Unless it succeeds, the project's files are afterwards as they were. `build_imports` has the modules that
// builds are known to need, and gains the one that a build lacks.
Result<Installation> install_project(const InstallOrder& order, std::map<std::string, Strings>& build_imports,
                                     report::Report& report);

// Removes what a killed run left beside the project's files. Call it before they are read.
void recover_project_files(const std::string& folder);

// Has uv download the Python if it is not installed. The error is what uv said.
Result<void> obtain_python(const plan::PythonOption& python, const Uv& uv);

}  // namespace gpuready::install
