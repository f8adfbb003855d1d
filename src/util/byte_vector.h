#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

// Sixteen bytes of a text at a time, for the loops that all of a log passes through.
namespace gpuready::inline util {

static_assert(std::endian::native == std::endian::little);

using ByteVector = unsigned char __attribute__((vector_size(16)));
using Halves = std::array<std::uint64_t, 2>;

// Past the text's end come line feeds.
inline ByteVector bytes_at(std::string_view text, std::size_t at) {
  ByteVector bytes;
  if (at + sizeof bytes <= text.size()) [[likely]] {
    std::memcpy(&bytes, text.data() + at, sizeof bytes);
    return bytes;
  }
  std::array<char, sizeof bytes> padded{};
  padded.fill('\n');
  text.copy(padded.data(), padded.size(), at);
  return std::bit_cast<ByteVector>(padded);
}

}  // namespace gpuready::inline util
