// CPython documents the formats in Objects/lnotab_notes.txt (3.10) and InternalDocs/code_objects.md.
#include "monitor/stacks/line_table.h"

#include <algorithm>
#include <limits>

namespace gpuready::monitor {
namespace {

// Pairs of a length in bytes and a change of line.
std::int64_t line_change_in_pairs(std::string_view table, std::int64_t instruction) {
  constexpr int k_no_line = -128;
  std::int64_t change = 0;
  std::int64_t end = 0;
  for (std::size_t at = 0; at + 1 < table.size() && end <= instruction * 2; at += 2) {
    end += static_cast<unsigned char>(table[at]);
    const auto step = static_cast<std::int8_t>(table[at + 1]);
    change += step == k_no_line ? 0 : step;
  }
  return change;
}

// Six bits in each byte, lowest first. The lowest bit of the number is its sign.
std::int64_t signed_varint(std::string_view bytes) {
  std::int64_t value = 0;
  for (std::size_t i = 0; i < std::min<std::size_t>(bytes.size(), 5); ++i) {
    value |= std::int64_t{bytes[i] & 63} << (6 * i);
    if ((bytes[i] & 64) == 0) {
      break;
    }
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

// Only the first byte of an entry has its top bit set. It holds the entry's form and its length.
std::int64_t line_change_in_locations(std::string_view table, std::int64_t instruction) {
  constexpr int k_same_line = 10;
  constexpr int k_no_columns = 13;
  constexpr int k_long_form = 14;
  std::int64_t change = 0;
  std::int64_t end = 0;
  for (std::size_t at = 0; at < table.size() && end <= instruction; ++at) {
    const auto head = static_cast<unsigned char>(table[at]);
    if ((head & 128) == 0) {
      continue;
    }
    end += (head & 7) + 1;
    const int form = head >> 3 & 15;
    if (form == k_no_columns || form == k_long_form) {
      change += signed_varint(table.substr(at + 1));
    } else if (form > k_same_line && form < k_no_columns) {
      change += form - k_same_line;
    }
  }
  return change;
}

}  // namespace

int line_of_instruction(std::string_view table, int minor, int first_line, std::int64_t instruction) {
  const std::int64_t change =
      minor == 10 ? line_change_in_pairs(table, instruction) : line_change_in_locations(table, instruction);
  return static_cast<int>(std::clamp<std::int64_t>(first_line + change, 1, std::numeric_limits<int>::max()));
}

}  // namespace gpuready::monitor
