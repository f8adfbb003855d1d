#pragma once

// uv reports its failures only as English text. This is the one place that reads that text; all other code
// uses the typed results.

#include <set>

#include "os/process.h"

namespace gpuready::install {

struct UvFailure {
  enum class Kind { conflict, unreachable, build, disk_full, other };

  Kind kind = Kind::other;
  Strings evidence;
  std::set<std::string> packages;  // every word of the message that may name a package at fault
  // For a conflict:
  bool concerns_python = false;            // another Python version may help
  bool lacks_torch_version = false;        // an index answered, but does not have the requested torch
  std::set<std::string> without_wheels;    // packages that failed only because source builds are forbidden
  std::set<std::string> without_releases;  // packages that have no acceptable release at all
  // The URL that is unreachable. Empty after a timeout.
  std::string url;
  bool needs_password = false;
  // For a build: the package, its version if known, and a module that its build code could not import.
  std::string package;
  std::string version;
  std::string missing_module;
};

UvFailure classify_failure(const os::ProcessResult& completion);
// For a failure to start uv or to write a file. The kind is disk_full or other.
UvFailure classify_failure(const Error& error);

// The top-level module in Python's "No module named" error, or an empty string.
std::string missing_module_in(std::string_view errors);
// Whether `uv sync --dry-run` says that it would delete the environment and create it again.
bool would_replace_environment(const os::ProcessResult& dry_run);
std::string without_debug_lines(std::string_view verbose_log);

// A program's error output, shortened and without passwords, for a finding's evidence. Never empty.
Strings error_lines(const os::ProcessResult& completion);
// Fails with the program's last error line unless it succeeds.
Result<void> run_checked(const os::Command& command);

}  // namespace gpuready::install
