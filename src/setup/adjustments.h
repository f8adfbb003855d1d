#pragma once

#include "setup/inputs.h"

// What the command line changes in the project's requirements. The user's files are not edited for that,
// except for the list of dependencies in a pyproject.toml that holds the plan. The rest is saved in the
// settings and applied again at each run.
namespace gpuready::setup {

// Splits the typed words into requirements and the extras of `.`, refuses well-known slips, and adds the
// flags to what `settings` remembers. Returns the requirements.
Result<Strings> remember_options(const SetupOptions& options, const catalog::StackKnowledge& stacks,
                                 plan::ProjectSettings& settings);

// Applies --without and --ignore-source, and sets aside overrides that remove torch. If that touches what uv
// reads by itself, the project is no longer one for uv to install in place.
Result<void> set_lines_aside(const SetupOptions& options, const std::string& platform,
                             const catalog::StackKnowledge& stacks, const catalog::Catalog& catalog,
                             project::Project& project, plan::ProjectSettings& settings);

// Whether a typed requirement contradicts a line that uv reads by itself, and that setup does not edit.
bool needs_separate_project(const project::Project& project);

// Puts the typed requirements in the place of the project's lines for the same packages, or adds them.
void apply_typed(const std::string& platform, project::Project& project, install::ManagedProject& managed,
                 plan::ProjectSettings& settings);

// Gives git sources the commits that the project's lock has for them.
void keep_locked_commits(project::Project& project);

}  // namespace gpuready::setup
