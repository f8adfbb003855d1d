#pragma once

#include "install/index_settings.h"

// Finds or downloads the uv executable.
namespace gpuready::install {

// Looks in PATH, beside gpuready and in gpuready's cache. Otherwise downloads uv's wheel into that cache.
Result<std::string> obtain_uv(const IndexSettings& indexes);

// Fails unless that uv runs on this machine and is new enough.
Result<void> require_uv_at(const std::string& path);

// Writes a uv for `platform` to `path`. It has the same version as the executable `uv`.
Result<void> copy_uv_for(const std::string& uv, const std::string& platform, const std::string& path,
                         const IndexSettings& indexes);

}  // namespace gpuready::install
