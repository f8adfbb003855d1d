#pragma once

#include "project/project.h"

namespace gpuready::project {

// The package in a folder, as pyproject.toml, setup.cfg or setup.py describes it.
struct PackageDescription {
  // Has the dependencies in [project], wherever the files declare them. Empty if there is no package.
  formats::Json pyproject = formats::Json::object();
  std::string file = "pyproject.toml";  // the file that declares the dependencies
  // True if the real pyproject.toml has them in [project] too, or if adding [project] would break no package.
  bool is_standard = true;
  bool can_be_built = false;
  bool builds_with_torch = false;
  // Set if only the package's build code knows these, and it was not run.
  bool has_unread_dependencies = false;
  bool has_unread_extras = false;
  Strings left_out;
};

// Runs build code only if the dependencies, or the extras when they are needed, are not declared statically.
// `pyproject` is null if the folder has none.
Result<PackageDescription> describe_package(const std::string& folder, const formats::Json& pyproject,
                                            bool needs_extras, const Project& project,
                                            const ProjectTools& tools);

// Null if there is no such file. Errors name the file.
Result<formats::Json> read_toml_file(const std::string& path);
// Null if the folder's pyproject.toml is missing or invalid.
formats::Json pyproject_in(const std::string& folder);
// The normalised name in [project], or an empty string.
std::string package_name_in(const formats::Json& pyproject);

// Whether the folder has a module with the package's name, which build backends expect by default.
bool has_module_named(const std::string& folder, const std::string& package);

}  // namespace gpuready::project
