#pragma once

#include <string>

#include "util/result.h"

namespace gpuready::os {

// 256 bits from the kernel's random source, in hexadecimal.
Result<std::string> random_key();

// The key in a file that only this user can read or write. If there is no file, one is made; processes that
// race to make it, on one host or over NFS, all get the same key. Any other file at `path` is refused.
Result<std::string> read_or_create_key(const std::string& path);

}  // namespace gpuready::os
