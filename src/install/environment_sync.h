#pragma once

// Makes an environment match a uv project's lock file. A plain `uv sync` deletes an environment that it finds
// unsuitable, installs into the base Python if pyvenv.cfg is missing, and fails on a package that a killed
// run left half installed. This class runs uv so that none of these can happen.

#include "install/environment.h"
#include "install/step.h"
#include "install/uv.h"
#include "plan/stack.h"

namespace gpuready::install {

class EnvironmentSync {
public:
  // `project_folder` has the lock file. `sync_flags` are added to every `uv sync`.
  EnvironmentSync(const Uv& uv, std::string project_folder, ProjectEnvironment environment,
                  plan::PythonOption python, Strings sync_flags);
  EnvironmentSync(const EnvironmentSync&) = delete;
  // Restores an environment that prepare() moved to a backup, unless commit() was called.
  ~EnvironmentSync();

  // Creates or repairs the environment. If setup created it but it has no list of setup's packages,
  // `previous_packages` become that list.
  StepResult prepare(const Strings& previous_packages);
  // Installs all packages except `deferred`. Then removes the packages that setup installed earlier, unless
  // they are in `planned` or `keep`, or a remaining package needs them.
  StepResult install(const Strings& planned, const Strings& deferred, const Strings& keep,
                     const os::VariableChanges& variables) const;
  void commit();

  os::Command sync_command(const Strings& deferred, const Strings& arguments = {}) const;
  // Whether sync_command() would change nothing.
  bool is_synced(const Strings& deferred = {}) const;

private:
  StepResult create() const;
  StepResult prevent_replacement() const;
  StepResult sync(const Strings& deferred, const Strings& reinstall,
                  const os::VariableChanges& variables) const;

  const Uv& m_uv;
  std::string m_project_folder;
  ProjectEnvironment m_environment;
  plan::PythonOption m_python;
  Strings m_sync_flags;
  bool m_may_be_damaged = false;
  std::optional<std::string> m_backup;
};

}  // namespace gpuready::install
