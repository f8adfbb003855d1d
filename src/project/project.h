#pragma once

#include <functional>

#include "catalog/stacks.h"
#include "formats/packaging/package_metadata.h"
#include "formats/packaging/url_login.h"
#include "project/declarations.h"
#include "project/lock_files.h"

// Reads a project as it is, whatever tool its files were written for. Nothing is kept between runs, so the
// user's files are always the source of truth.
namespace gpuready::project {

// A package that is installed from a folder: the project itself, a workspace's member, or a path in a file.
struct LocalPackage {
  std::string name;
  std::string version;  // empty when only its build can tell
  std::string folder;
  Strings extras;
  bool builds_with_torch = false;
};

struct Project {
  std::string folder;
  // What uv finds by itself in the folder's pyproject.toml and in local packages, with the chosen extras and
  // groups.
  Declarations native;
  // What comes from other files and from variables, and must be copied into a uv project at each run.
  Declarations copied;
  // What was typed or piped in, and is saved once.
  Declarations typed;
  // Whether `uv sync` in the folder installs this project rightly.
  bool is_uv_project = true;

  std::vector<LocalPackage> local_packages;
  std::vector<formats::Specifier> requires_python;
  std::vector<formats::Requirement> optional_requirements;  // of the extras and groups that are left out
  // The root's, whoever asked for them. Default groups are not listed.
  Strings extras;
  Strings groups;
  std::optional<std::string> preferred_cuda;
  bool requires_hashes = false;
  std::vector<formats::Login> logins;
  Strings secret_variables;  // those that were filled into its URLs
  std::vector<LockedPackage> locked;

  // Relative to the folder, where they are inside it.
  Strings files_read;
  Strings requirement_files;  // those among them that later runs must read too
  Strings unused_files;       // other files that list requirements
  Strings left_out;
  // Set when its dependencies could be learnt only by running this file, and that was not allowed.
  std::optional<std::string> unread_file;

  Declarations all() const;
};

struct BuiltMetadata {
  formats::PackageMetadata metadata;
  bool imports_torch = false;
};

// What reading needs from outside. Without a network the functions are empty.
struct ProjectTools {
  // These get the project as far as it has been read, for its indexes and passwords.
  std::function<Result<BuiltMetadata>(const std::string& folder, const Project&)> build_metadata;
  std::function<std::optional<std::string>(const std::string& url, const Project&)> name_of_package_at;
  std::function<Result<std::string>(const std::string& url)> fetch;
  // A pipe can be read only once, and a project may be read several times.
  std::map<std::string, std::string> piped;
};

// What a file's requirements are to the project.
enum class FileUse { dependencies, constraints, overrides, excludes, build_constraints };

// A file of requirements that a variable or pip's settings name.
struct AmbientFile {
  FileUse use = FileUse::constraints;
  std::string path;
  std::string named_by;
};

struct ProjectRequest {
  std::string folder;
  formats::Json pyproject;  // without what setup wrote; null if there is none
  Strings typed;
  Strings requirement_files;
  std::vector<AmbientFile> ambient_files;
  // Empty, or a uv.toml that takes the place of most of [tool.uv].
  std::string uv_settings_file;
  Strings extras;
  Strings groups;
  // Whether to look for requirements.txt and its kind when the package declares no dependencies.
  bool looks_for_files = true;
  bool reads_package = true;
  bool requires_hashes = false;
  std::string platform;
  std::string torch_index;
  const catalog::CondaKnowledge* conda = nullptr;
};

// An error names the file, and the line where there is one.
Result<Project> read_project(const ProjectRequest& request, ProjectTools& tools);

}  // namespace gpuready::project
