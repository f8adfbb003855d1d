#pragma once

#include "project/project.h"

namespace gpuready::project {

// A folder's package, whichever of pyproject.toml, setup.cfg and setup.py describes it.
struct PackageDescription {
  // With its dependencies in [project], even if its files have them elsewhere. An empty table without a
  // package.
  formats::Json pyproject = formats::Json::object();
  std::string file = "pyproject.toml";  // where its dependencies are written
  // The real pyproject.toml has them in [project] too, or there is no package that [project] could harm.
  bool is_standard = true;
  bool can_be_built = false;
  bool builds_with_torch = false;
  // These are set where only running its build code could tell, and that was not done.
  bool has_unread_dependencies = false;
  bool has_unread_extras = false;
  Strings left_out;
};

// Runs build code only for what is not written down statically: the dependencies, and with `needs_extras` the
// extras too. `pyproject` is null if the folder has none.
Result<PackageDescription> describe_package(const std::string& folder, const formats::Json& pyproject,
                                            bool needs_extras, const Project& project,
                                            const ProjectTools& tools);

// Null if there is no such file. The error names it.
Result<formats::Json> read_toml_file(const std::string& path);

// Whether the folder has a module with the package's name, as build back ends expect by default.
bool has_module_named(const std::string& folder, const std::string& package);

}  // namespace gpuready::project
