#pragma once

#include <string>

#include "util/result.h"

namespace gpuready::formats {

struct NotebookCode {
  // The Python of the code cells. Each line has the number that it has in the notebook's file, if the
  // notebook was saved as Jupyter does it, with one line of source on each line.
  std::string text;
  // It runs pip, conda or the like, so it may not need the environment as it is now.
  bool installs_packages = false;
};

// Magics and shell commands become `pass`. A notebook in another language has no code.
Result<NotebookCode> read_notebook(std::string_view json);

}  // namespace gpuready::formats
