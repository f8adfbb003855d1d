#pragma once

#include "catalog/data_files.h"
#include "util/result.h"

namespace gpuready::cli {

// Refuses an unknown key in any of the user's own files. Such a file may mix all kinds of data, and each
// command reads only some kinds, so the keys of all are gathered here. The error names the file and the key.
Result<void> check_data_keys(const std::vector<catalog::DataFile>& files);

}  // namespace gpuready::cli
