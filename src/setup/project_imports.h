#pragma once

#include <string>
#include <vector>

#include "report/report.h"

namespace gpuready::setup {

// An import that runs whenever its file is imported, of something outside the project.
struct ProjectImport {
  std::string module;
  std::string member;  // the x of `from module import x`; may be empty
  std::string file;    // the first that has it, relative to the project
  // The file is a script at the project's top, a package's top level, or is imported by one of those.
  bool is_main = false;
};

// Tests, documents, examples and other people's code in the project are not read.
std::vector<ProjectImport> find_project_imports(const std::string& folder, report::Report& report);

}  // namespace gpuready::setup
