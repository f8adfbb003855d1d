#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace gpuready::explain {

// Finds where any of thousands of phrases may end in a log, with one table lookup for each byte
// (Aho-Corasick). It compares little but letters, so that spacing, case, quotation marks and line wraps
// cannot hide a phrase. A hit is therefore only a candidate, and must still be matched in full.
class AnchorSearch {
public:
  struct Hit {
    std::uint32_t position;  // of the phrase's last compared byte
    std::uint32_t state;
  };
  using Phrases = std::vector<std::pair<std::string, std::uint32_t>>;

  AnchorSearch() = default;
  // Each phrase comes with the id to report for it.
  explicit AnchorSearch(const Phrases& phrases);

  // Replaces `hits`, which are sorted by position.
  void search(std::string_view text, std::vector<Hit>& hits) const;
  std::span<const std::uint32_t> ids(std::uint32_t state) const { return m_ids[state]; }

  static bool compares(char c);

private:
  bool make_states(const Phrases& phrases, std::size_t longest);
  void link_states();
  std::uint32_t search_block(const char* block, std::uint32_t entry, std::span<std::uint16_t> entries) const;

  // A row of transitions for each state, small enough to stay in the cache. An entry is twice the next state,
  // plus 1 if a phrase ends there.
  std::vector<std::uint16_t> m_table;
  std::vector<std::vector<std::uint32_t>> m_ids;
};

}  // namespace gpuready::explain
