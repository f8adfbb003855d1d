#pragma once

#include <string>

#include "util/result.h"

namespace gpuready::os {

// Returns a random key of 256 bits, in hexadecimal, from a file that only this user may read or write. If
// there is no file, one is made. Processes that race to make it, on one host or over NFS, get the same key.
Result<std::string> read_or_create_key(const std::string& path);

}  // namespace gpuready::os
