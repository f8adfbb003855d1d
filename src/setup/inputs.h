#pragma once

#include "install/index_settings.h"
#include "install/managed_project.h"
#include "install/stack_entries.h"
#include "setup/options.h"

namespace gpuready::setup {

// The options, joined with what the project and the machine already have.
struct SetupInputs {
  project::Project project;
  install::ManagedProject managed;
  // The settings to save with the plan: the options of this run and of earlier ones.
  plan::ProjectSettings settings;
  install::IndexSettings indexes;
  plan::PlanRequest request;
  // The versions to keep where they still suit. The project's own lock comes before setup's.
  std::vector<project::LockedPackage> preferred_versions;
  snapshot::Toolchain toolchain;
  std::string torch_index;  // without a password
  std::string environment;
  bool uses_release_dates = true;
  bool has_users_python_pin = false;  // the user wrote .python-version

  // The stack's shell settings, overridden by the user's.
  plan::ShellSettings shell_for(const plan::Stack& stack, const plan::PlanProblem& problem) const;
  // What setup writes into .python-version; empty if it leaves that file alone.
  std::string python_pin_for(const plan::Stack& stack) const;
  // The managed pyproject.toml with the stack in it. Fails if an entry of the user's is in the way.
  Result<std::string> pyproject_for(const plan::Stack& stack, const plan::PlanProblem& problem,
                                    const install::ResolverHints& hints) const;
};

// If `target` is this machine and has no GPU, the target saved in the project replaces it.
// An error is a wrong call or an unreadable file, and names which.
Result<SetupInputs> read_inputs(const SetupOptions& options, const snapshot::Target& target,
                                const catalog::StackKnowledge& stacks, const catalog::Catalog& catalog,
                                project::ProjectTools& tools);

}  // namespace gpuready::setup
