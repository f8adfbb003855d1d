#pragma once

#include <map>
#include <optional>
#include <string>

#include "util/text.h"

namespace gpuready::setup {

enum class SetupMode { online, offline, into_bundle, from_bundle };

// What `plan` or `setup` was asked.
struct SetupOptions {
  Strings requirements;
  Strings requirement_files;
  Strings extras;
  Strings groups;
  Strings without;
  Strings ignored_sources;
  std::string folder = ".";
  std::optional<std::string> python;
  std::optional<std::string> torch_index;
  SetupMode mode = SetupMode::online;
  std::string bundle;
  bool upgrade = false;
  bool newest = false;
  bool takes_volunteers = false;
  // The plan goes into .gpuready, even if the folder's pyproject.toml seems able to hold it.
  bool is_separate = false;
  // What an installation that was tried has learnt; see ProjectSettings.
  std::map<std::string, Strings> build_imports;
  // The command as it was typed, from its name on, for offering a changed one.
  Strings command_line;
};

}  // namespace gpuready::setup
