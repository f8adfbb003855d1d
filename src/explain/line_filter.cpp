#include "explain/line_filter.h"

#include <bit>

#include "explain/log_line.h"
#include "util/byte_vector.h"

namespace gpuready::explain {
namespace {

constexpr std::size_t k_filter_cache_size = 1U << 15;
constexpr std::size_t k_most_cached_triggers = 1U << 20;
// Limits the time spent on caching in a log whose lines never repeat.
constexpr std::size_t k_most_cached_per_slice = 128;
constexpr std::size_t k_shortest_message = 4;
constexpr std::size_t k_shortest_wrapped_line = 32;
// A wrapped anchor may begin this many bytes before its line.
constexpr std::size_t k_wrap_lookbehind = 128;

struct LineHash {
  std::size_t end = 0;
  std::uint64_t hash = 0;
};

std::uint64_t hash_bytes(std::uint64_t hash, ByteVector bytes) {
  const auto digits = std::bit_cast<ByteVector>(static_cast<ByteVector>(bytes - '0') <= 9);
  const auto halves = std::bit_cast<Halves>(bytes & ~(digits & 0x0F));
  const auto product =
      __extension__ static_cast<unsigned __int128>(halves[0] ^ 0xA0761D6478BD642FULL) * (halves[1] ^ hash);
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

// Reads from `begin` to the next line break, or for about k_longest_line bytes. Every byte of a log passes
// through this loop, so it finds the line's end and hash together, 16 bytes a step.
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

// The cache is two-way associative: a hash is in this slot or the next.
std::size_t first_slot(std::uint64_t hash) {
  return (hash >> 32) % (k_filter_cache_size / 2) * 2;
}

}  // namespace

const LineFilter::CacheEntry* LineFilter::find(std::uint64_t hash) const {
  if (m_cache.empty()) {
    return nullptr;
  }
  const CacheEntry* slots = &m_cache[first_slot(hash)];
  const CacheEntry* cached = slots + (slots->hash == hash ? 0 : 1);
  return cached->hash == hash ? cached : nullptr;
}

void LineFilter::filter(std::string_view text, char line_break, LogSlice& slice) const {
  const std::string_view own = text.substr(0, slice.to);
  slice.lines.clear();
  std::uint32_t line_breaks = 0;
  std::size_t length_before = k_shortest_wrapped_line;
  for (std::size_t at = slice.from; at < own.size();) {
    if (is_line_break(own[at])) {
      line_breaks += own[at++] == line_break ? 1 : 0;
      continue;
    }
    const LineHash hashed = hash_line(own, at);
    // Skip lines too short to be a message or the end of a wrapped one. Storing them would take many times
    // their size.
    const std::size_t length = hashed.end - at;
    if (std::exchange(length_before, length) < k_shortest_wrapped_line && length < k_shortest_message) {
      at = hashed.end;
      continue;
    }
    FilteredLine& line = slice.lines.emplace_back();
    line.begin = at;
    line.end = at = hashed.end;
    line.breaks_before = line_breaks;
    line.hash = hashed.hash;
  }
  slice.line_breaks = line_breaks;
  search_uncached_lines(text, slice);
  pick_candidates(text, slice);
}

// The lines are joined first, because the search is fastest on a long text.
void LineFilter::search_uncached_lines(std::string_view text, LogSlice& slice) const {
  std::string& search_text = slice.search_text;
  search_text.clear();
  slice.lines_to_cache.clear();
  std::size_t run_begin = 0;
  std::size_t run_end = 0;
  bool after_uncached = false;
  for (FilteredLine& line : slice.lines) {
    // A cached line is searched too if it follows a new one, because it may be the rest of a wrapped message.
    const CacheEntry* cached = find(line.hash);
    if (!std::exchange(after_uncached, cached == nullptr) && cached != nullptr) {
      line.triggers = cached->triggers;
      continue;
    }
    if (cached == nullptr && slice.lines_to_cache.size() < k_most_cached_per_slice) {
      slice.lines_to_cache.push_back(&line - slice.lines.data());
    }
    if (line.begin > run_end + k_wrap_lookbehind) {
      search_text.append(text.substr(run_begin, run_end - run_begin));
      run_begin = line.begin - k_wrap_lookbehind;
    }
    run_end = line.end;
    line.search_text_end = search_text.size() + run_end - run_begin;
  }
  search_text.append(text.substr(run_begin, run_end - run_begin));
  m_rule_set.anchors.search(search_text, slice.hits);
}

// Sorts the slice's triggers from `first` on, and drops those without their second keyword.
TriggerList LineFilter::finish_trigger_list(std::string_view text, const FilteredLine& line,
                                            std::size_t first, LogSlice& slice) const {
  std::vector<std::uint32_t>& triggers = slice.triggers;
  const auto own = triggers.begin() + static_cast<std::ptrdiff_t>(first);
  const auto lacks_second_keyword = [&](std::uint32_t id) {
    return !m_rule_set.triggers[id].anchor.has_second_keyword(text, line.begin, line.end);
  };
  std::sort(own, triggers.end());
  triggers.erase(std::remove_if(own, std::unique(own, triggers.end()), lacks_second_keyword), triggers.end());
  TriggerList list{static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(triggers.size() - first)};
  for (const std::uint32_t id : std::span(triggers).subspan(first)) {
    const RuleSet::Trigger& trigger = m_rule_set.triggers[id];
    list.may_indicate_failure =
        list.may_indicate_failure || indicates_failure(m_rule_set.rules[trigger.rule].spec.role);
    list.hash = hash_combine(list.hash, id + 1);
    list.depends_on_digits = list.depends_on_digits || trigger.depends_on_digits || !trigger.numbers.empty();
  }
  return list;
}

void LineFilter::pick_candidates(std::string_view text, LogSlice& slice) const {
  slice.triggers.clear();
  slice.candidates.clear();
  auto hit = slice.hits.begin();
  for (FilteredLine& line : slice.lines) {
    const std::size_t first = slice.triggers.size();
    for (; hit != slice.hits.end() && hit->position < line.search_text_end; ++hit) {
      const std::size_t from_end = line.search_text_end - hit->position;
      if (from_end > line.end - line.begin) {
        continue;
      }
      const std::size_t position = line.end - from_end;
      const Anchor::Tail tail(text, position);
      for (const std::uint32_t anchor : m_rule_set.anchors.ids(hit->state)) {
        const std::vector<std::uint32_t>& trigger_ids = m_rule_set.triggers_by_anchor[anchor];
        if (m_rule_set.tail_of_anchor[anchor].may_equal(tail) &&
            m_rule_set.triggers[trigger_ids.front()].anchor.may_end_at(text, position)) {
          slice.triggers.insert(slice.triggers.end(), trigger_ids.begin(), trigger_ids.end());
        }
      }
    }
    if (slice.triggers.size() > first) {
      line.triggers = finish_trigger_list(text, line, first, slice);
    }
    if (line.triggers.count > 0) {
      slice.candidates.push_back(&line - slice.lines.data());
    }
  }
}

void LineFilter::add_to_cache(const LogSlice& slice) {
  if (m_cached_triggers.size() > k_most_cached_triggers) {
    clear_cache();
  }
  m_cache.resize(k_filter_cache_size);
  for (const std::uint32_t index : slice.lines_to_cache) {
    const FilteredLine& line = slice.lines[index];
    if (find(line.hash) == nullptr) {
      CacheEntry* slots = &m_cache[first_slot(line.hash)];
      slots[1] = slots[0];
      slots[0] = {line.hash, line.triggers};
      slots[0].triggers.first = m_cached_triggers.size();
      const auto triggers = triggers_of(line, slice);
      m_cached_triggers.insert(m_cached_triggers.end(), triggers.begin(), triggers.end());
    }
  }
}

void LineFilter::clear_cache() {
  m_cache.clear();
  m_cached_triggers.clear();
}

}  // namespace gpuready::explain
