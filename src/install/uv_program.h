#pragma once

#include "install/index_settings.h"

// Where the program uv comes from.
namespace gpuready::install {

// From PATH, from beside this program, or else from uv's own wheel, which is then kept in our cache.
Result<std::string> obtain_uv(const IndexSettings& indexes);

// Fails unless it runs here and is new enough.
Result<void> require_uv_at(const std::string& path);

// Writes the release of uv that is at `uv`, for that processor, to `path`.
Result<void> copy_uv_for(const std::string& uv, const std::string& platform, const std::string& path,
                         const IndexSettings& indexes);

}  // namespace gpuready::install
