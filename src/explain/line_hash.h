#pragma once

#include <cstdint>
#include <string_view>

namespace gpuready::explain {

struct LineHash {
  std::size_t end = 0;
  std::uint64_t hash = 0;  // equal for lines that differ only in their digits; never 0
};

// Reads from `begin` to the next line break or carriage return, or for about k_longest_line bytes.
LineHash hash_line(std::string_view text, std::size_t begin);

constexpr std::uint64_t hash_combine(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15ULL;
  return hash ^ hash >> 32;
}

}  // namespace gpuready::explain
