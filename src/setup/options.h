#pragma once

#include <map>
#include <optional>
#include <string>

#include "util/text.h"

namespace gpuready::setup {

enum class SetupMode { online, offline, into_bundle, from_bundle };

// The arguments of `plan` or `setup`.
struct SetupOptions {
  Strings requirements;
  Strings requirement_files;
  Strings extras;
  Strings groups;
  Strings without;
  Strings ignored_sources;
  std::optional<std::string> named_folder;  // --dir
  std::optional<std::string> python;
  std::optional<std::string> torch_index;
  SetupMode mode = SetupMode::online;
  std::string bundle;
  bool upgrade = false;
  bool newest = false;
  bool allows_volunteer_wheels = false;
  // The typed command from its name on, so that a changed one can be offered.
  Strings command_line;

  // No flag sets these two. A failed installation sets them for the next attempt.
  bool needs_separate_project = false;
  std::map<std::string, Strings> build_imports;  // as in ProjectSettings

  std::string folder() const { return named_folder.value_or("."); }
};

}  // namespace gpuready::setup
