#pragma once

#include <set>

#include "os/process.h"

// The one place that reads uv's messages.
namespace gpuready::install {

struct UvFailure {
  enum class Kind { conflict, unreachable, build, disk_full, other };

  Kind kind = Kind::other;
  Strings evidence;
  // Every word that may be the name of a package to blame, and whether another Python could help.
  std::set<std::string> packages;
  bool concerns_python = false;
  std::set<std::string> without_wheels;    // those that failed only because they may not be built from source
  std::set<std::string> without_releases;  // those of which no release at all may be taken
  // An index answered, and has no torch of the version that was asked for.
  bool lacks_torch_version = false;
  std::string url;  // that could not be reached; empty if uv gave no answer in time
  // Of a build: the package, its version if it has one yet, and a module that its build code did not find.
  std::string package;
  std::string version;
  std::string missing_module;
};

UvFailure classify_failure(const os::Completion& completion);
UvFailure classify_failure(const Error& error);

// The end of what a program said, fit to be a finding's evidence.
Strings error_lines(const os::Completion& completion);

}  // namespace gpuready::install
