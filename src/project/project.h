#pragma once

#include <functional>

#include "catalog/stacks.h"
#include "formats/packaging/package_metadata.h"
#include "formats/packaging/url_login.h"
#include "project/declarations.h"
#include "project/lock_files.h"

// Reads a project, whichever tool its files were written for. Nothing is cached between runs, so the user's
// files are always the source of truth.
namespace gpuready::project {

// A package that is installed from a folder: the project itself, a workspace's member, or a path in a file.
struct LocalPackage {
  std::string name;
  std::string version;  // empty if only its build code knows
  std::string folder;
  Strings extras;
  bool builds_with_torch = false;
};

struct Project {
  std::string folder;
  // From pyproject.toml and local packages, with the chosen extras and groups. uv reads these by itself.
  Declarations native;
  // From other files and from variables. Each run copies these into the uv project.
  Declarations copied;
  // From the command line or a pipe. These are saved once, and then count as the user's own entries.
  Declarations typed;
  // Whether `uv sync` in the folder installs this project correctly.
  bool is_uv_project = true;

  std::vector<LocalPackage> local_packages;
  std::vector<formats::Specifier> requires_python;
  std::vector<formats::Requirement> optional_requirements;  // of the extras and groups that are left out
  // The chosen extras and groups of the root package, without its default groups.
  Strings extras;
  Strings groups;
  std::optional<std::string> preferred_cuda;
  bool requires_hashes = false;
  std::vector<formats::Login> logins;
  Strings secret_variables;  // the variables that were expanded in URLs
  std::vector<LockedPackage> locked;

  // Paths inside the folder are relative to it.
  Strings files_read;
  Strings requirement_files;  // the files that later runs must read again
  Strings unused_files;       // other files that list requirements
  Strings left_out;           // a message for each line or setting that is not applied
  // A file that computes dependencies, if running build code was not allowed.
  std::optional<std::string> unread_file;

  Declarations all() const;
};

struct BuiltMetadata {
  formats::PackageMetadata metadata;
  bool imports_torch = false;
};

// Callbacks for the steps that need uv or the network. A step is skipped if its function is empty.
struct ProjectTools {
  // The first two get the partly read project, for its indexes and passwords.
  std::function<Result<BuiltMetadata>(const std::string& folder, const Project&)> build_metadata;
  std::function<std::optional<std::string>(const std::string& url, const Project&)> name_of_package_at;
  std::function<Result<std::string>(const std::string& url)> fetch;
  // The content of each pipe, by path. A pipe can be read only once, but a project is read several times.
  std::map<std::string, std::string> piped;
};

enum class FileUse { dependencies, constraints, overrides, excludes, build_constraints };

// A requirements file that an environment variable or pip.conf names.
struct ConfiguredFile {
  FileUse use = FileUse::constraints;
  std::string path;
  std::string named_by;
};

struct ProjectRequest {
  std::string folder;
  formats::Json pyproject;  // without what setup wrote; null if there is none
  Strings typed;
  Strings requirement_files;
  std::vector<ConfiguredFile> configured_files;
  // The uv.toml that replaces most of [tool.uv], or an empty string.
  std::string uv_settings_file;
  Strings extras;
  Strings groups;
  // Whether to look for requirements.txt and similar files if the package declares no dependencies.
  bool looks_for_files = true;
  bool reads_package = true;
  bool requires_hashes = false;
  std::string platform;
  std::string torch_index;
  const catalog::CondaKnowledge* conda = nullptr;
};

// Errors name the file and, if possible, the line.
Result<Project> read_project(const ProjectRequest& request, ProjectTools& tools);

}  // namespace gpuready::project
