#pragma once

#include <optional>
#include <string>

#include "util/result.h"
#include "util/text.h"

namespace gpuready::setup {

// `gpuready env` sets it to the project's folder.
constexpr std::string_view k_applied_mark = "GPUREADY_PROJECT";

// The search for the project that a command is about. On a shared machine another user can leave files in its
// way, so it takes only the user's and root's, except in a folder that the user has named.
struct ProjectSearch {
  // What --dir says.
  std::optional<std::string> named;
  // The command as it was typed, from its name on, for offering a changed one.
  Strings command_line;
  // A file or folder of the user's code that the command names. Without --dir, the search starts there.
  std::optional<std::string> code;

  std::string start() const;
  // The nearest project's folder, whoever owns it. Fails if --dir names no folder.
  Result<std::optional<std::string>> find() const;
  // Fails if one of these paths in `folder` is another user's. The error has the command that names the
  // folder.
  Result<void> require_trusted(const std::string& folder, const Strings& paths) const;
  // The same for the folder's .venv, and for the files that may hold its settings.
  Result<void> require_trusted_environment(const std::string& folder) const;
  Result<void> require_trusted_settings(const std::string& folder) const;
  // For a command that takes all the files in start() as its project, and does not look above it.
  Result<void> require_trusted_start() const;

  std::string command_naming(const std::string& folder) const;
};

// Whether the shell has run the lines of `gpuready env` for this folder.
bool is_applied(const std::string& folder);

}  // namespace gpuready::setup
