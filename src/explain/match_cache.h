#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "explain/line_filter.h"
#include "explain/timeline.h"

namespace gpuready::explain {

// Matching a line in full costs microseconds. After the first 400 kB of candidate lines, a line therefore
// gets the cached result of an earlier line with the same hash. This is an approximation: rules also read
// the lines around a match, and the key covers only the next one.
class MatchCache {
public:
  struct Entry {
    std::vector<RuleMatch> matches;
    // The range of the line that holds its rank and host. Unknown for a line of a flood.
    std::size_t label_begin = 0;
    std::optional<std::size_t> label_end;
    bool shows_failure = false;
    std::uint64_t key = 0;
    std::uint32_t uses = 0;
  };

  MatchCache(const RuleSet& rule_set, const Timeline& timeline)
      : m_rule_set(rule_set), m_timeline(timeline) {}

  // The result is valid until the next call.
  const Entry& match(std::string_view text, const FilteredLine& line, std::uint64_t next_hash,
                     std::span<const std::uint32_t> triggers);
  // Matches the next 400 kB of candidate lines in full again.
  void suspend() { m_uncached_bytes = 0; }

private:
  // A run of errors that have the same triggers but different text, as when each names another file. After
  // k_flood_threshold of them, the rest get the same result.
  struct Flood {
    std::uint64_t signature = 0;
    std::uint64_t lines = 0;
    Entry entry;

    void record(std::uint64_t new_signature, const Entry& latest);
  };

  std::uint64_t hash_digits(std::string_view line, std::span<const std::uint32_t> triggers) const;
  void match_in_full(std::string_view text, const FilteredLine& line, std::span<const std::uint32_t> triggers,
                     Entry& entry) const;
  Entry& slot_for(std::uint64_t key);

  const RuleSet& m_rule_set;
  const Timeline& m_timeline;
  std::uint64_t m_uncached_bytes = 0;
  std::size_t m_cached_matches = 0;
  std::array<Flood, 251> m_floods;
  Entry m_uncached;
  std::vector<Entry> m_cache;
};

}  // namespace gpuready::explain
