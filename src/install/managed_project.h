#pragma once

#include "plan/project_settings.h"
#include "project/declarations.h"

// The pyproject.toml that holds the plan: the project's own, or a separate one in .gpuready.
//
// The file has both the user's entries and setup's. [tool.gpuready] lists a checksum of each entry that setup
// wrote. Each run removes the entries that still match, and writes those that it needs now. So setup's
// entries never go stale, and an entry that the user has edited is never overwritten.
namespace gpuready::install {

struct ManagedProject {
  // The file need not exist. Errors name the file.
  static Result<ManagedProject> open(const std::string& folder);

  std::string folder;
  std::optional<std::string> text;  // as it was read
  formats::Json stored;             // the same, parsed
  formats::Json own;                // without setup's entries; null if there is no file
  plan::ProjectSettings settings;

  std::string path() const { return folder + "/pyproject.toml"; }
  std::string lock_path() const { return folder + "/uv.lock"; }
  std::vector<project::IndexEntry> stored_indexes() const;
  // The wheel URLs in [tool.uv.sources].
  Strings stored_urls() const;
  bool has_stored_source(const std::string& name) const;
  bool is_workspace() const;
  bool builds_with_torch() const;

  // Adds [project] if there is none, named after `project_name`.
  void ensure_project_table(std::string_view project_name);
  // Replaces the user's dependency `old` with `line`. Adds `line` if there is no such dependency.
  void set_dependency(const std::string& old, const std::string& line);
  // Adds the [tool] part of `tables` to the user's entries. Its sources replace those for the same packages.
  void adopt(const formats::Json& tables);
  // Whether it is locked for the target's platform and Python only, so that pins need no marker.
  bool is_for_target_alone() const;

  // Whether setup wrote this content into .python-version.
  bool wrote_python_pin(std::string_view content) const;

  // The file's new text: the user's entries, setup's `entries`, and `chosen` in [tool.gpuready]. `python_pin`
  // is what setup writes into .python-version, if anything. Fails if an entry conflicts with the user's.
  Result<std::string> text_with(const formats::Json& entries, plan::ProjectSettings chosen,
                                const std::string& python_pin) const;

  // gpuready 0.1.0 copied the lines of requirements files without recording them. Removes those lines from
  // the user's entries, and returns whether there were any.
  bool forget_unrecorded_copies(const project::Declarations& copied);
};

}  // namespace gpuready::install
