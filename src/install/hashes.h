#pragma once

#include "plan/request.h"
#include "project/project.h"

namespace gpuready::install {

struct HashCheck {
  Strings problems;
  // From package to the URL to install, if several files suit the target and the hashes allow only some.
  std::map<std::string, std::string> chosen_files;
};

// Compares the files that may be installed on the target with the project's --hash options. uv then verifies
// each download against the same hashes in its lock file. With `is_lock_file`, unknown hashes and versions
// for other platforms are accepted, and it is too late to choose between files.
HashCheck check_hashes(const project::Project& project, const std::vector<project::LockedPackage>& packages,
                       const std::string& python_series, const snapshot::Target& target, bool is_lock_file);

}  // namespace gpuready::install
