#pragma once

#include "setup/inputs.h"

// Applies the command line to the project's requirements. Of the user's files, only the list of dependencies
// in a pyproject.toml that holds the plan is edited. Other changes are saved in the settings, and applied
// again at each run.
namespace gpuready::setup {

// Adds the flags and the extras of `.[extra]` to `settings`, and returns the other typed requirements.
// Fails on well-known mistakes, such as a file's name without -r.
Result<Strings> save_options(const SetupOptions& options, const catalog::StackKnowledge& stacks,
                             plan::ProjectSettings& settings);

// Applies --without and --ignore-source, and drops overrides that remove torch. If that changes what uv
// reads by itself, the project needs a separate one.
Result<void> leave_lines_out(const SetupOptions& options, const catalog::Catalog& catalog,
                             SetupInputs& inputs);

// Whether a typed requirement contradicts a line that uv reads by itself, and that setup does not edit.
bool typed_contradicts_project(const project::Project& project);

// A typed requirement replaces the project's lines for the same package, if there are any.
void add_typed_requirements(SetupInputs& inputs);

// Gives git sources the commits that the project's lock has for them.
void pin_locked_commits(project::Project& project);

}  // namespace gpuready::setup
