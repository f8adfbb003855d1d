#pragma once

#include "plan/project_settings.h"
#include "project/declarations.h"

// The pyproject.toml that holds the plan: the folder's own, or a separate one in .gpuready.
//
// The user's entries and setup's stand side by side in it. Each run takes out all that the last one wrote,
// and puts in what it needs now. So nothing of setup's goes stale, and nothing of the user's is overwritten.
namespace gpuready::install {

class ManagedProject {
public:
  // There need be no file yet. An error names it.
  static Result<ManagedProject> open(const std::string& folder);

  std::string folder;
  std::optional<std::string> text;  // as it was read
  formats::Json stored;             // the same, parsed
  formats::Json own;                // without what setup wrote; null if there is no file
  plan::ProjectSettings settings;

  std::string path() const { return folder + "/pyproject.toml"; }
  std::string lock_path() const { return folder + "/uv.lock"; }
  std::vector<project::IndexEntry> stored_indexes() const;
  // The wheels that it names by URL.
  Strings stored_urls() const;
  bool has_stored_source(const std::string& name) const;
  bool is_workspace() const;
  bool builds_with_torch() const;

  // Adds [project] if there is none, named after `project_name`.
  void ensure_project_table(std::string_view project_name);
  // Puts `line` in the place of the user's dependency `old`, or else adds it.
  void set_dependency(const std::string& old, const std::string& line);
  // Makes the other parts of `tables` the user's own.
  void adopt(const formats::Json& tables);
  // Whether it is locked for the target's platform and Python only, so that pins need no marker.
  bool is_for_target_alone() const;

  // Whether setup wrote this content into .python-version.
  bool wrote_python_pin(std::string_view content) const;

  // The file's text with the user's entries, `entries` and `chosen` as its settings. `python_pin` is what
  // setup writes into .python-version, if anything. Fails if the user has another value for one of the
  // entries.
  Result<std::string> text_with(const formats::Json& entries, plan::ProjectSettings chosen,
                                const std::string& python_pin) const;

  // gpuready 0.1.0 copied the lines of requirement files and kept no record of them. This takes out the
  // entries for the packages that those files name, and returns whether there were any.
  bool forget_unrecorded_copies(const project::Declarations& copied);
};

}  // namespace gpuready::install
