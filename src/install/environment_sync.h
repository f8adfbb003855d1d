#pragma once

#include <functional>

#include "install/environment.h"
#include "os/process.h"
#include "plan/stack.h"

// Makes an environment match a uv project's lock. Left to itself, `uv sync` deletes an environment that it
// finds unsuitable, installs into the base Python if pyvenv.cfg is missing, and stops at a package that a
// killed run left half installed. This class runs it so that none of those can happen.
namespace gpuready::install {

class EnvironmentSync {
public:
  using UvCommand = std::function<os::Command(const Strings& arguments)>;

  // `sync_flags` go to every `uv sync`.
  EnvironmentSync(UvCommand uv, ProjectEnvironment environment, plan::PythonOption python,
                  Strings sync_flags);
  EnvironmentSync(const EnvironmentSync&) = delete;
  // Puts back an environment that was moved aside, unless finish() was called.
  ~EnvironmentSync();

  // Creates or repairs the environment. `earlier_packages` stand in for its record of what setup installed,
  // if setup made it and it has none. In all of these, a failure of uv is a completion that did not succeed.
  Result<os::Completion> prepare(const Strings& earlier_packages);
  // Installs all but `held_back`. Then removes what setup installed earlier, is not `planned` now, and is not
  // needed by a package that stays. Packages in `keep` stay.
  Result<os::Completion> install(const Strings& planned, const Strings& held_back, const Strings& keep,
                                 const os::VariableChanges& variables) const;
  void finish();

  os::Command sync_command(const Strings& held_back, const Strings& arguments = {}) const;
  // Whether that command would change nothing.
  bool is_synced(const Strings& held_back = {}) const;

private:
  Result<os::Completion> create() const;
  Result<os::Completion> ensure_uv_keeps_it() const;
  Result<os::Completion> sync(const Strings& held_back, const Strings& reinstall,
                              const os::VariableChanges& variables) const;

  UvCommand m_uv;
  ProjectEnvironment m_environment;
  plan::PythonOption m_python;
  Strings m_sync_flags;
  bool m_may_be_damaged = false;
  std::optional<std::string> m_moved_to;
};

}  // namespace gpuready::install
