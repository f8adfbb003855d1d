#pragma once

#include "project/project.h"

namespace gpuready::install {

// The declarations as a pyproject.toml has them. Paths inside `project_folder` become relative to `base`, the
// folder of that file; with an empty `base` all stay absolute.
formats::Json uv_tables(const project::Declarations& declarations, const std::string& project_folder,
                        const std::string& base);

// For a uv project that lists the dependencies of local packages itself. It tells uv that they have none, so
// that uv neither runs their build code to ask nor applies their own sources.
formats::Json local_package_tables(const project::Project& project, bool is_draft = false);

// The tables of `pyproject`, joined with what the project declares elsewhere, and with absolute paths in its
// indexes.
formats::Json all_uv_tables(const project::Project& project, const std::string& pyproject);

formats::Json index_table(const project::IndexEntry& index);

// The indexes in [tool.uv] that have a name.
std::vector<project::IndexEntry> named_indexes_in(const formats::Json& uv_table);

// The [tool] table of a project in a temporary folder. uv would otherwise look above it for a workspace and
// for settings, and any user can put those in /tmp.
formats::Json as_own_workspace(const formats::Json& pyproject);

}  // namespace gpuready::install
