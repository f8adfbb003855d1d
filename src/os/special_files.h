#pragma once

#include <optional>
#include <string>

#include "os/files.h"

namespace gpuready::os {

// Where a chain of symbolic links ends, even if nothing is there yet. A link to an open file, such as
// /proc/PID/fd/1, is not followed.
std::string follow_links(const std::string& path);
// The descriptor of ours that `path` stands for: /dev/stdout, /dev/fd/N, or the file that is our output.
std::optional<int> descriptor_named_by(const std::string& path);
// Whether output must go into what is there, which must not be replaced: an open stream, a FIFO or a device.
bool is_special_file(const std::string& path);
// Waits for a FIFO's reader. What an open file already holds is kept.
Result<void> write_into_special_file(const std::string& path, std::string_view content);

}  // namespace gpuready::os
