#pragma once

#include <optional>
#include <string>

#include "os/files.h"

namespace gpuready::os {

// Where a chain of symbolic links ends, even if nothing is there yet. A link to an open file, such as
// /proc/PID/fd/1, is not followed.
std::string follow_links(const std::string& path);
// The open descriptor that `path` names: /dev/stdout, /dev/fd/N, or the file that receives our output.
std::optional<int> descriptor_named_by(const std::string& path);
// Whether it is an open stream, a FIFO or a device, which must be written to and never replaced.
bool is_special_file(const std::string& path);
// Appends to the file. Blocks until a FIFO has a reader.
Result<void> write_into_special_file(const std::string& path, std::string_view content);

}  // namespace gpuready::os
