#pragma once

#include <string>
#include <vector>

#include "report/report.h"

namespace gpuready::setup {

// An unconditional import, in the project's code, of something outside the project.
struct ProjectImport {
  std::string module;
  std::string member;  // the x of `from module import x`; may be empty
  std::string file;    // the first file that has this import, relative to the project
  // The file is a top-level script or a package's __init__.py, or one of those imports it.
  bool is_main = false;
};

// Tests, documentation, examples and vendored code are not read.
std::vector<ProjectImport> find_project_imports(const std::string& folder, report::Report& report);

}  // namespace gpuready::setup
