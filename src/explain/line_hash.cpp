// Every byte of a log passes through this loop, so it finds the line's end and hash together, 16 bytes a
// step.
#include "explain/line_hash.h"

#include <bit>

#include "explain/log_line.h"
#include "util/byte_vector.h"

namespace gpuready::explain {
namespace {

std::uint64_t hash_bytes(std::uint64_t hash, ByteVector bytes) {
  const auto digits = std::bit_cast<ByteVector>(static_cast<ByteVector>(bytes - '0') <= 9);
  const auto halves = std::bit_cast<Halves>(bytes & ~(digits & 0x0F));
  const auto product =
      __extension__ static_cast<unsigned __int128>(halves[0] ^ 0xA0761D6478BD642FULL) * (halves[1] ^ hash);
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

}  // namespace

LineHash hash_line(std::string_view text, std::size_t begin) {
  constexpr ByteVector k_indexes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  std::uint64_t hash = 0xE7037ED1A0B428DBULL;
  std::size_t at = begin;
  for (; at < begin + k_longest_line; at += sizeof(ByteVector)) {
    const ByteVector bytes = bytes_at(text, at);
    const auto breaks = std::bit_cast<Halves>((bytes == '\n') | (bytes == '\r'));
    if ((breaks[0] | breaks[1]) != 0) {
      const auto length = static_cast<unsigned char>(breaks[0] != 0 ? std::countr_zero(breaks[0]) / 8
                                                                    : 8 + std::countr_zero(breaks[1]) / 8);
      return {at + length, hash_bytes(hash, bytes & std::bit_cast<ByteVector>(k_indexes < length)) | 1};
    }
    hash = hash_bytes(hash, bytes);
  }
  return {at, hash | 1};
}

}  // namespace gpuready::explain
