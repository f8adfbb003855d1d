#pragma once

#include "plan/request.h"
#include "project/project.h"

namespace gpuready::install {

struct HashVerdict {
  Strings problems;
  // Where several files suit the target and only some are allowed: the one to install.
  std::map<std::string, std::string> chosen_files;
};

// Compares the files that may be installed on the target with the project's --hash options. uv then verifies
// each download against the same hashes, from its lock. A file whose hash is not known passes only with
// `trusts_unknown`.
HashVerdict judge_hashes(const project::Project& project, const std::vector<project::LockedPackage>& packages,
                         const std::string& python_series, const snapshot::Target& target,
                         bool trusts_unknown);

}  // namespace gpuready::install
