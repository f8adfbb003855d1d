#pragma once

#include <optional>
#include <string>

#include "util/result.h"
#include "util/text.h"

namespace gpuready::setup {

// `gpuready env` sets this variable to the project's folder.
constexpr std::string_view k_project_variable = "GPUREADY_PROJECT";

// Finds the project that a command is about. On a shared machine, another user could plant project files in
// a parent folder such as /tmp. So only files owned by the user or by root are trusted, except in a folder
// that the user has named.
struct ProjectSearch {
  std::optional<std::string> named;  // --dir
  // The typed command from its name on, so that a changed one can be offered.
  Strings command_line;
  // A file or folder of the user's code that the command names. Without --dir, the search starts there.
  std::optional<std::string> code;

  std::string start() const;
  // The nearest project's folder, whoever owns it. Fails if --dir names no folder.
  Result<std::optional<std::string>> find() const;
  // Fails if another user owns one of these paths in `folder`. The error offers the command with --dir.
  Result<void> require_trusted(const std::string& folder, const Strings& paths) const;
  // The same for the folder's .venv, and for the files that may hold its settings.
  Result<void> require_trusted_environment(const std::string& folder) const;
  Result<void> require_trusted_settings(const std::string& folder) const;
  // For a command that takes all the files in start() as its project, and does not look above it.
  Result<void> require_trusted_start() const;

  // The typed command with --dir `folder`.
  std::string command_naming(const std::string& folder) const;
};

// Whether the shell has applied the output of `gpuready env` for this folder.
bool is_applied(const std::string& folder);

}  // namespace gpuready::setup
