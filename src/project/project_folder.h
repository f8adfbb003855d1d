#pragma once

#include <optional>
#include <string>

#include "util/result.h"
#include "util/text.h"

// Which files make a folder a project, and which project a folder is in.
namespace gpuready::project {

// Every file that may list what to install, the likeliest first. Those in `usual` are read unasked.
struct DependencyFiles {
  Strings usual;
  Strings others;
};

// Their paths are relative to `folder`.
DependencyFiles find_dependency_files(const std::string& folder);

// The absolute paths of the files by which `folder` is a project; none if it is not one.
Strings project_files_in(const std::string& folder);

// `folder` or the first project above it. For a member of a uv workspace it is the workspace's root, which
// has the environment, unless the member has settings of its own or the root is another user's.
std::optional<std::string> nearest_project(const std::string& folder);

// The root of the uv workspace that has `folder` as a member. The member's owner, the user and root can
// declare one.
std::optional<std::string> workspace_around(const std::string& folder);

// Fails if uv, when run in `folder`, would look for its workspace in another user's file. Whoever declares
// the workspace chooses the indexes.
Result<void> refuse_foreign_workspace(const std::string& folder);

}  // namespace gpuready::project
