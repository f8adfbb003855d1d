#pragma once

#include "install/stack_entries.h"

namespace gpuready::install {

// The declarations as the tables of a pyproject.toml in the folder `base`. Paths inside `project_folder`
// become relative to `base`. Without a `base`, all paths stay absolute.
formats::Json uv_tables(const project::Declarations& declarations, const std::string& project_folder = "",
                        const std::string& base = "");

// For a project that lists its local packages' dependencies itself. These tables tell uv that the local
// packages have no dependencies, so uv neither runs their build code nor applies their sources.
formats::Json local_package_tables(const project::Project& project, Purpose purpose = Purpose::installing);

// The project's declarations with absolute paths, plus the indexes and build settings in `pyproject`.
formats::Json all_uv_tables(const project::Project& project, const std::string& pyproject);

formats::Json index_table(const project::IndexEntry& index);

std::vector<project::IndexEntry> named_indexes_in(const formats::Json& uv_table);

}  // namespace gpuready::install
