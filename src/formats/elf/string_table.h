#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace gpuready::formats {

// Reads NUL-terminated names by offset. Names may overlap, so a small corrupt table could yield gigabytes.
// After returning four times its own size plus 1 MiB, it returns only empty names.
class StringTable {
public:
  explicit StringTable(std::string_view bytes)
      : m_bytes(bytes), m_bytes_left(4 * bytes.size() + (1U << 20)) {}

  // Empty for a name that is outside the table or cut off by its end.
  std::string_view at(std::uint64_t offset) {
    if (offset >= m_bytes.size() || is_exhausted()) {
      return {};
    }
    const std::size_t end = std::min(m_bytes.find('\0', offset), m_bytes.size());
    m_bytes_left -= std::min(m_bytes_left, end - offset);
    return end == m_bytes.size() ? std::string_view() : m_bytes.substr(offset, end - offset);
  }

  bool is_exhausted() const { return m_bytes_left == 0; }

private:
  std::string_view m_bytes;
  std::uint64_t m_bytes_left;
};

}  // namespace gpuready::formats
