#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace gpuready::inline util {

// Random access to a file, so that parsers fetch its tables and never its bulk.
class ByteSource {
public:
  virtual ~ByteSource() = default;
  virtual std::uint64_t size() const = 0;
  // Exactly `length` bytes, or nothing.
  virtual std::optional<std::string> read(std::uint64_t offset, std::uint64_t length) const = 0;

  bool holds(std::uint64_t offset, std::uint64_t length) const {
    return offset <= size() && length <= size() - offset;
  }
};

class MemorySource final : public ByteSource {
public:
  explicit MemorySource(std::string_view bytes) : m_bytes(bytes) {}
  std::uint64_t size() const override { return m_bytes.size(); }
  std::optional<std::string> read(std::uint64_t offset, std::uint64_t length) const override {
    return holds(offset, length) ? std::optional(std::string(m_bytes.substr(offset, length))) : std::nullopt;
  }

private:
  std::string_view m_bytes;
};

// The value stored at `offset`, or zeros past the end. It is copied, since files promise no alignment.
template <typename T>
T value_at(std::string_view bytes, std::uint64_t offset) {
  T value{};
  if (offset <= bytes.size() && sizeof(T) <= bytes.size() - offset) {
    std::memcpy(&value, bytes.data() + offset, sizeof(T));
  }
  return value;
}

}  // namespace gpuready::inline util
