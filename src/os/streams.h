#pragma once

#include <functional>
#include <string>

#include "os/files.h"

namespace gpuready::os {

// Passes a file of any size to `take` piece by piece. It may be a pipe, or "-" for standard input.
Result<void> read_in_pieces(const std::string& path,
                            const std::function<Result<void>(std::string_view)>& take);

// The regular files in a folder and below it, sorted. Hidden entries and links to folders are left out.
Result<Strings> files_under(const std::string& folder);

}  // namespace gpuready::os
