#pragma once

#include <string>
#include <vector>

namespace gpuready::catalog {

struct DataFile {
  std::string name;
  std::string text;
  bool users_own = false;  // from GPUREADY_DATA
};

// The files of data/, which the build embeds.
std::vector<DataFile> embedded_data_files();

}  // namespace gpuready::catalog
