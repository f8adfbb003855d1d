#pragma once

#include "install/index_settings.h"
#include "install/managed_project.h"
#include "install/stack_entries.h"
#include "setup/options.h"

namespace gpuready::setup {

// What was asked, joined with what the folder and the machine already have. Planning does not change it.
struct SetupInputs {
  project::Project project;
  install::ManagedProject managed;
  // The settings to save with the plan: what was asked now and before.
  plan::ProjectSettings settings;
  install::IndexSettings indexes;
  plan::PlanRequest request;
  // The versions to keep where they still suit. The project's own lock comes before setup's.
  std::vector<project::LockedPackage> preferred;
  snapshot::Toolchain toolchain;
  std::string torch_index;  // without a password
  std::string environment;
  bool uses_release_dates = true;
  // What .python-version holds, if the user wrote it.
  std::optional<std::string> users_python_pin;

  // The stack's shell settings with the user's own.
  plan::ShellSettings shell_for(const plan::Stack& stack, const plan::PlanProblem& problem) const;
};

// `target` gives way to the one saved in the project when it is this machine and has no GPU.
// An error is a wrong call or an unreadable file, and names which.
Result<SetupInputs> read_inputs(const SetupOptions& options, const snapshot::Target& target,
                                const std::shared_ptr<const catalog::StackKnowledge>& stacks,
                                const catalog::Catalog& catalog, project::ProjectTools& tools);

// The text of the managed pyproject.toml with the stack in it, and what goes into .python-version.
struct ProjectTexts {
  std::string pyproject;
  std::string python_pin;
};
Result<ProjectTexts> project_texts(const SetupInputs& inputs, const plan::Stack& stack,
                                   const plan::PlanProblem& problem, const install::ResolverAids& aids);

}  // namespace gpuready::setup
