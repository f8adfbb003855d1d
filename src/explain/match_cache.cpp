#include "explain/match_cache.h"

#include "util/ranges.h"

namespace gpuready::explain {
namespace {

constexpr std::uint64_t k_uncached_bytes = 400U << 10;
constexpr std::uint64_t k_line_overhead = 64;
constexpr std::size_t k_match_cache_size = 1U << 14;
constexpr std::size_t k_most_cached_matches = 6000;
constexpr std::uint64_t k_flood_threshold = 400;
// A cached result is computed again after this many uses.
constexpr std::uint32_t k_refresh_interval = 16384;

// Searches for the last digit, which is rarer than the space that `number` may begin with.
bool contains_number(std::string_view line, std::string_view number) {
  std::size_t at = line.find(number.back());
  while (at != std::string_view::npos && !line.substr(0, at + 1).ends_with(number)) {
    at = line.find(number.back(), at + 1);
  }
  return at != std::string_view::npos;
}

}  // namespace

// A hash of the line's digits, as far as these triggers depend on them.
std::uint64_t MatchCache::hash_digits(std::string_view line, std::span<const std::uint32_t> triggers) const {
  std::uint64_t key = 0;
  bool depends_on_digits = false;
  for (const std::uint32_t id : triggers) {
    const RuleSet::Trigger& trigger = m_rule_set.triggers[id];
    depends_on_digits = depends_on_digits || trigger.depends_on_digits;
    // For example, exit status -9 must not share a result with -6.
    for (const std::string& number : trigger.numbers) {
      key = hash_combine(key, contains_number(line, number) ? 1 : 2);
    }
  }
  return depends_on_digits
             ? hash_combine(key, std::hash<std::string_view>()(line.substr(parse_prefix(line).length)))
             : key;
}

MatchCache::Entry& MatchCache::slot_for(std::uint64_t key) {
  m_cache.resize(k_match_cache_size);
  // Each key has two slots, so that two frequent lines cannot keep evicting each other.
  Entry& one = m_cache[key % k_match_cache_size];
  Entry& other = m_cache[(key >> 32) % k_match_cache_size];
  Entry& chosen = one.key == key || (other.key != key && one.uses <= other.uses) ? one : other;
  if (std::exchange(chosen.key, key) != key) {
    chosen.uses = 0;
  }
  return chosen;
}

void MatchCache::match_in_full(std::string_view text, const FilteredLine& line,
                               std::span<const std::uint32_t> triggers, Entry& entry) const {
  // A piece of a very long line overlaps its neighbours.
  constexpr std::uint32_t k_overlap = k_longest_line / 6;
  const std::size_t begin =
      std::max<std::size_t>(line_begin(text, line.begin), line.begin - std::min(line.begin, k_overlap));
  const std::size_t end = std::min<std::size_t>(line_end(text, line.end), line.end + k_overlap);
  entry.matches = match_line(LineContext(text, begin, end), triggers, m_rule_set);
  entry.shows_failure =
      any(entry.matches, [](const RuleMatch& match) { return indicates_failure(match.role); });
  const LinePrefix prefix =
      entry.matches.empty() ? LinePrefix() : parse_prefix(text.substr(line.begin, line.end - line.begin));
  entry.label_begin = prefix.label_begin;
  entry.label_end = prefix.label_end;
}

const MatchCache::Entry& MatchCache::match(std::string_view text, const FilteredLine& line,
                                           std::uint64_t next_hash, std::span<const std::uint32_t> triggers) {
  static const Entry no_matches;
  const auto is_wanted = [&](std::uint32_t id) { return m_timeline.wants(m_rule_set.triggers[id].rule); };
  if (!line.triggers.may_indicate_failure && !any(triggers, is_wanted)) {
    return no_matches;
  }
  const std::string_view raw = text.substr(line.begin, line.end - line.begin);
  if (m_uncached_bytes < k_uncached_bytes) {
    m_uncached_bytes += raw.size() + k_line_overhead;
    match_in_full(text, line, triggers, m_uncached);
    return m_uncached;
  }
  if (m_cached_matches > k_most_cached_matches) {
    m_cache.clear();
    m_cached_matches = 0;
  }
  const std::uint64_t signature =
      hash_combine(line.triggers.depends_on_digits ? hash_digits(raw, triggers) : 0, line.triggers.hash);
  Flood& flood = m_floods[signature % m_floods.size()];
  const auto look_up = [&](std::uint64_t key) -> const Entry& {
    Entry& entry = slot_for(key);
    if (entry.uses == 0 && flood.signature == signature && flood.lines >= k_flood_threshold &&
        ++flood.lines % k_refresh_interval != 0) {
      return flood.entry;
    }
    if (entry.uses++ % k_refresh_interval == 0) {
      m_cached_matches -= entry.matches.size();
      match_in_full(text, line, triggers, entry);
      m_cached_matches += entry.matches.size();
      if (entry.uses == 1) {
        flood.record(signature, entry);
      }
    }
    return entry;
  };
  const std::uint64_t key = hash_combine(line.hash, signature);
  const Entry& by_line = look_up(key);
  // The next line may say that the error was handled, so it is part of the key for a repeated error.
  if (by_line.shows_failure && by_line.uses > 1 && &by_line != &flood.entry) {
    return look_up(hash_combine(key, next_hash));
  }
  return by_line;
}

void MatchCache::Flood::record(std::uint64_t new_signature, const Entry& latest) {
  lines = new_signature == signature && latest.shows_failure ? lines + 1 : 0;
  signature = new_signature;
  if (lines >= k_flood_threshold) {
    entry = {.matches = latest.matches, .shows_failure = true};
  }
}

}  // namespace gpuready::explain
