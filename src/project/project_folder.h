#pragma once

#include <optional>

#include "util/result.h"

// Which files make a folder a project, and which project a folder is in.
namespace gpuready::project {

// The files that may list what to install, relative to their folder, with the most likely first.
struct DependencyFiles {
  Strings automatic;  // the first of these is read without -r
  Strings others;
};

DependencyFiles find_dependency_files(const std::string& folder);

// The absolute paths of the files that make `folder` a project. Empty if it is not one.
Strings project_files_in(const std::string& folder);

// `folder` or the first project above it. For a member of a uv workspace, returns the workspace's root, which
// has the environment, unless the member has gpuready settings or the root belongs to another user.
std::optional<std::string> nearest_project(const std::string& folder);

// The root of the uv workspace that has `folder` as a member. A workspace counts only if its file belongs to
// the member's owner, the current user or root.
std::optional<std::string> workspace_around(const std::string& folder);

// Fails if uv, when run in `folder`, would take its workspace from another user's file. That user could then
// choose the indexes.
Result<void> refuse_foreign_workspace(const std::string& folder);

}  // namespace gpuready::project
