#include "explain/anchor_search.h"

#include <array>
#include <cstring>

#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::explain {
namespace {

constexpr std::size_t k_row_size = 32;
constexpr std::size_t k_most_states = 1U << 15;
constexpr std::size_t k_longest_anchor = 12;
// Each lookup depends on the previous one. To keep the CPU busy, a block of text is cut into lanes, which are
// searched in an interleaved loop.
constexpr std::size_t k_lanes = 12;
// Not a multiple of the page size, or the lanes would compete for the same cache sets.
constexpr std::size_t k_lane_size = 1376;
constexpr std::size_t k_block_size = k_lanes * k_lane_size;

// Bytes of class 0 are skipped. They include the bytes of curly quotation marks and of box drawing.
constexpr std::array<std::uint8_t, 256> k_byte_classes = [] {
  std::array<std::uint8_t, 256> classes{};
  for (int byte = 0; byte < 256; ++byte) {
    if (byte >= 0x80) {
      classes[byte] = 27 + byte % 5;
    } else if (is_letter(static_cast<char>(byte))) {
      classes[byte] = byte % 32;
    }
  }
  for (const int byte : {0xE2, 0x80, 0x82, 0x94, 0x95, 0x96, 0x98, 0x99, 0x9C, 0x9D, 0xC2, 0xA0}) {
    classes[byte] = 0;
  }
  // "it/s" and "rc=" have too few letters, so these symbols share the classes of two rare letters.
  classes['/'] = classes['q'];
  classes['='] = classes['j'];
  return classes;
}();

std::uint32_t class_of(char c) {
  return k_byte_classes[static_cast<unsigned char>(c)];
}

std::size_t transition_index(std::uint32_t entry, char c) {
  return std::size_t{entry / 2} * k_row_size + class_of(c);
}

void collect_hits(std::span<const std::uint16_t> entries, std::size_t offset,
                  std::vector<AnchorSearch::Hit>& hits) {
  constexpr std::uint64_t k_hit_bits = 0x0001000100010001;
  std::array<std::uint64_t, 4> group{};
  constexpr std::size_t k_group = sizeof group / sizeof entries[0];
  static_assert(k_block_size % k_group == 0);
  for (std::size_t at = 0; at < entries.size(); at += k_group) {
    std::memcpy(group.data(), &entries[at], sizeof group);
    if (((group[0] | group[1] | group[2] | group[3]) & k_hit_bits) == 0) [[likely]] {
      continue;
    }
    for (std::size_t index = at; index < at + k_group; ++index) {
      if ((entries[index] & 1) != 0) {
        hits.push_back({static_cast<std::uint32_t>(offset + index), entries[index] / 2U});
      }
    }
  }
}

}  // namespace

bool AnchorSearch::compares(char c) {
  return class_of(c) != 0;
}

AnchorSearch::AnchorSearch(const Phrases& phrases) {
  for (std::size_t longest = k_longest_anchor; !make_states(phrases, longest);) {
    --longest;
  }
  link_states();
}

// Builds the trie of the last `longest` letters of each phrase. False if it needs too many states.
bool AnchorSearch::make_states(const Phrases& phrases, std::size_t longest) {
  std::vector<std::string> suffixes;
  for (const auto& phrase : phrases) {
    std::string& letters = suffixes.emplace_back(phrase.first);
    std::erase_if(letters, [](char c) { return !compares(c); });
    letters.erase(0, letters.size() - std::min(letters.size(), longest));
  }
  m_table.reserve(k_most_states * k_row_size);
  m_table.assign(k_row_size, 0);
  // States are numbered breadth first, so that the shallow ones, which a search uses most, share cache lines.
  std::vector<std::uint32_t> reached(phrases.size());
  for (std::size_t depth = 0; depth < longest; ++depth) {
    for (std::size_t i = 0; i < suffixes.size(); ++i) {
      if (depth >= suffixes[i].size()) {
        continue;
      }
      const std::size_t index = transition_index(reached[i], suffixes[i][depth]);
      if (m_table[index] == 0) {
        if (m_table.size() == k_most_states * k_row_size) {
          return false;
        }
        m_table[index] = m_table.size() / k_row_size * 2;
        m_table.resize(m_table.size() + k_row_size);
      }
      reached[i] = m_table[index];
    }
  }
  m_ids.resize(m_table.size() / k_row_size);
  for (std::size_t i = 0; i < phrases.size(); ++i) {
    if (reached[i] != 0) {
      m_ids[reached[i] / 2].push_back(phrases[i].second);
    }
  }
  return true;
}

// Fills in the failure transitions, and marks the entries at which a phrase ends.
void AnchorSearch::link_states() {
  std::vector<std::uint16_t> fallback(m_ids.size());
  for (std::size_t state = 0; state < m_ids.size(); ++state) {
    for (std::size_t letter = 1; letter < k_row_size; ++letter) {
      const std::uint16_t shorter = state == 0 ? 0 : m_table[fallback[state] * k_row_size + letter];
      std::uint16_t& next = m_table[state * k_row_size + letter];
      if (next == 0) {
        next = shorter;
        continue;
      }
      fallback[next / 2] = shorter / 2;
      append(m_ids[next / 2], m_ids[shorter / 2]);
      next |= m_ids[next / 2].empty() ? 0 : 1;
    }
    m_table[state * k_row_size] = state * 2;
  }
}

// Stores the table entry after each byte in `entries`, which avoids a branch for each byte. Returns the last.
std::uint32_t AnchorSearch::search_block(const char* block, std::uint32_t entry,
                                         std::span<std::uint16_t> entries) const {
  const std::uint16_t* const table = m_table.data();
  std::array<std::uint32_t, k_lanes> current{entry};
  for (std::size_t at = 0; at < k_lane_size; ++at) {
#pragma GCC unroll 12
    for (std::size_t lane = 0; lane < k_lanes; ++lane) {
      current[lane] = table[transition_index(current[lane], block[lane * k_lane_size + at])];
      entries[lane * k_lane_size + at] = current[lane];
    }
  }
  // Each lane but the first started in state 0. Rescan its start from the previous lane's final state, until
  // the two scans agree.
  for (std::size_t start = k_lane_size; start < k_block_size; start += k_lane_size) {
    for (std::size_t at = start; at < k_block_size; ++at) {
      const std::uint16_t corrected = table[transition_index(entries[at - 1], block[at])];
      if (std::exchange(entries[at], corrected) == corrected) {
        break;
      }
    }
  }
  return entries.back();
}

void AnchorSearch::search(std::string_view text, std::vector<Hit>& hits) const {
  std::array<std::uint16_t, k_block_size> entries;
  std::uint32_t entry = 0;
  std::size_t at = 0;
  hits.clear();
  for (; at + k_block_size <= text.size(); at += k_block_size) {
    entry = search_block(&text[at], entry, entries);
    collect_hits(entries, at, hits);
  }
  if (text.size() - at > k_block_size / 8) {
    std::string padded(text.substr(at));
    padded.resize(k_block_size, 'z');
    search_block(padded.data(), entry, entries);
    std::fill(entries.begin() + static_cast<std::ptrdiff_t>(text.size() - at), entries.end(), 0);
    collect_hits(entries, at, hits);
    return;
  }
  for (; at < text.size(); ++at) {
    entry = m_table[transition_index(entry, text[at])];
    if ((entry & 1) != 0) {
      hits.push_back({static_cast<std::uint32_t>(at), entry / 2});
    }
  }
}

}  // namespace gpuready::explain
