#include "formats/elf/ld_cache.h"

#include "formats/elf/string_table.h"
#include "util/byte_source.h"

namespace gpuready::formats {

std::unordered_map<std::string, std::string> parse_ld_cache(std::string_view bytes,
                                                            std::string_view platform) {
  // Before glibc 2.32 the current table follows one in an older format.
  if (bytes.starts_with("ld.so-1.7.0")) {
    const std::uint64_t old_table_end = 16 + 12 * std::uint64_t{value_at<std::uint32_t>(bytes, 12)};
    bytes.remove_prefix(std::min<std::uint64_t>((old_table_end + 7) / 8 * 8, bytes.size()));
  }
  std::unordered_map<std::string, std::string> libraries;
  if (!bytes.starts_with("glibc-ld.so.cache1.1")) {
    return libraries;
  }
  const std::uint32_t wanted_flags = platform == "aarch64" ? 0x0A03 : 0x0303;
  const std::uint64_t end = 48 + 24 * std::uint64_t{value_at<std::uint32_t>(bytes, 20)};
  StringTable strings(bytes);
  for (std::uint64_t at = 48; at < end && at + 24 <= bytes.size(); at += 24) {
    // Skip glibc-hwcaps variants, which export the same symbols as the plain library.
    const bool is_variant = value_at<std::uint64_t>(bytes, at + 16) != 0;
    if (value_at<std::uint32_t>(bytes, at) == wanted_flags && !is_variant) {
      const std::string_view name = strings.at(value_at<std::uint32_t>(bytes, at + 4));
      const std::string_view path = strings.at(value_at<std::uint32_t>(bytes, at + 8));
      if (!name.empty() && !path.empty()) {
        libraries.emplace(name, path);
      }
    }
  }
  return libraries;
}

}  // namespace gpuready::formats
