#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

namespace gpuready::formats {

// Library name to path, from glibc's /etc/ld.so.cache, for one platform. Like the loader, it takes a
// cache that it cannot understand as empty.
std::unordered_map<std::string, std::string> parse_ld_cache(std::string_view bytes,
                                                            std::string_view platform);

}  // namespace gpuready::formats
