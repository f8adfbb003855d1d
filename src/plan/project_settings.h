#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/shell_settings.h"
#include "snapshot/target.h"

namespace gpuready::plan {

constexpr int k_settings_schema = 1;
// Where the plan is kept when the folder's own pyproject.toml cannot hold it.
constexpr std::string_view k_separate_folder = ".gpuready";

// A typed requirement that replaces a line in the user's files, for as long as that line exists.
struct Replacement {
  std::string line;
  std::string by;
  GPUREADY_FIELDS(line, by)
};

// [tool.gpuready] in pyproject.toml: what setup chose and was told, and the user's own shell settings.
struct ProjectSettings {
  int schema = 1;
  // If setup created the project, it is locked only for the target. Otherwise setup's pins carry a marker.
  bool created = false;
  std::optional<std::string> torch;
  // The torch in the project's own lock file, when setup last read that.
  Strings locked_torch;
  // Requested packages that are installed under another name.
  Strings wanted;
  Strings requirement_files;
  Strings extras;
  Strings groups;
  Strings without;
  Strings ignored_sources;
  std::vector<Replacement> replaced;
  bool newest = false;
  // For some source packages, the modules that their build imports without declaring them.
  std::map<std::string, Strings> build_imports;
  // The indexes copied from pip's settings. They are kept on a machine where pip's settings name none.
  Strings pip_indexes;
  // The target that the user last named. It is the default on a machine that has no GPU.
  std::optional<snapshot::TargetFlags> target;
  // A checksum for each entry that setup wrote elsewhere in the file. An entry that the user changes no
  // longer matches, and so becomes the user's.
  Strings written;
  ShellSettings shell;
  ShellSettings env;  // the user's own
  GPUREADY_FIELDS(schema, created, torch, locked_torch, wanted, requirement_files, extras, groups, without,
                  ignored_sources, replaced, newest, build_imports, pip_indexes, target, written, shell, env)

  // `text` is the whole pyproject.toml.
  static Result<ProjectSettings> parse(std::string_view text);
};

// The text of pyproject.toml with `settings` as its [tool.gpuready.env].
Result<std::string> with_own_settings(const std::string& text, const ShellSettings& settings);

}  // namespace gpuready::plan
