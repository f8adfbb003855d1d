#pragma once

#include <optional>
#include <string>

namespace gpuready::probe {

// The NVIDIA driver's records in /dev/kmsg, or in a copy of it. Nothing if it may not be read.
std::optional<std::string> read_kernel_log(const std::string& path);

}  // namespace gpuready::probe
