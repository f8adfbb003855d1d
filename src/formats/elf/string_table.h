#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace gpuready::formats {

// NUL-terminated names by their offsets. Names may overlap, so that a small corrupt table could give out
// gigabytes; past a few times its own size it gives no more.
class StringTable {
public:
  explicit StringTable(std::string_view bytes) : m_bytes(bytes), m_allowance(4 * bytes.size() + (1U << 20)) {}

  // Empty for a name that is outside the table or cut off by its end.
  std::string_view at(std::uint64_t offset) {
    if (offset >= m_bytes.size() || is_exhausted()) {
      return {};
    }
    const std::size_t end = std::min(m_bytes.find('\0', offset), m_bytes.size());
    m_allowance -= std::min(m_allowance, end - offset);
    return end == m_bytes.size() ? std::string_view() : m_bytes.substr(offset, end - offset);
  }

  bool is_exhausted() const { return m_allowance == 0; }

private:
  std::string_view m_bytes;
  std::uint64_t m_allowance;
};

}  // namespace gpuready::formats
