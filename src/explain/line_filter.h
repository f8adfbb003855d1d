#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "explain/rules.h"

namespace gpuready::explain {

// Data that different threads use for every line is aligned to this, to avoid false sharing.
constexpr std::size_t k_cache_line = 128;

constexpr std::uint64_t hash_combine(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15ULL;
  return hash ^ hash >> 32;
}

// A range in an array of trigger ids, with a summary of those triggers.
struct TriggerList {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
  std::uint32_t hash = 0;
  bool depends_on_digits = false;
  bool may_indicate_failure = false;
};

// A line, or a piece of a very long one.
struct FilteredLine {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  std::uint32_t breaks_before = 0;    // in its slice
  std::uint32_t search_text_end = 0;  // 0 unless it had to be searched
  std::uint64_t hash = 0;             // equal for lines that differ only in their digits; never 0
  TriggerList triggers;

  bool was_searched() const { return search_text_end != 0; }
};

// The part of the text that one thread filters. Slices are reused, to keep their buffers.
struct alignas(k_cache_line) LogSlice {
  std::size_t from = 0;
  std::size_t to = 0;
  std::uint32_t line_breaks = 0;
  std::vector<FilteredLine> lines;
  std::vector<std::uint32_t> candidates;      // the lines that have triggers
  std::vector<std::uint32_t> triggers;        // of the lines that were searched
  std::vector<std::uint32_t> lines_to_cache;  // lines whose hash is not in the cache
  std::string search_text;                    // the lines to search, joined
  std::vector<AnchorSearch::Hit> hits;
};

// Finds the triggers that each line may match. Most lines of a long log repeat earlier ones but for their
// digits, so results are cached by the line's hash, and such lines are hashed but not searched.
class alignas(k_cache_line) LineFilter {
public:
  explicit LineFilter(const RuleSet& rule_set) : m_rule_set(rule_set) {}

  // Fills in `slice` from its `from` and `to`. Several threads may call this at once.
  void filter(std::string_view text, char line_break, LogSlice& slice) const;
  // Valid until the next call of add_to_cache() or clear_cache().
  std::span<const std::uint32_t> triggers_of(const FilteredLine& line, const LogSlice& slice) const {
    return std::span(line.was_searched() ? slice.triggers : m_cached_triggers)
        .subspan(line.triggers.first, line.triggers.count);
  }
  void add_to_cache(const LogSlice& slice);
  void clear_cache();

private:
  struct CacheEntry {
    std::uint64_t hash = 0;
    TriggerList triggers;
  };

  const CacheEntry* find(std::uint64_t hash) const;
  void search_uncached_lines(std::string_view text, LogSlice& slice) const;
  TriggerList finish_trigger_list(std::string_view text, const FilteredLine& line, std::size_t first,
                                  LogSlice& slice) const;
  void pick_candidates(std::string_view text, LogSlice& slice) const;

  const RuleSet& m_rule_set;
  std::vector<CacheEntry> m_cache;
  std::vector<std::uint32_t> m_cached_triggers;
};

}  // namespace gpuready::explain
