#include "explain/line_memory.h"

#include "explain/line_shape.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

constexpr std::uint64_t k_bytes_read_afresh = 400U << 10;
constexpr std::uint64_t k_cost_of_a_line = 64;
constexpr std::size_t k_remembered_lines = 1U << 14;
constexpr std::size_t k_most_sightings_held = 6000;
constexpr std::uint64_t k_lines_of_a_flood = 400;
constexpr std::uint32_t k_uses_of_a_reading = 16384;

// It looks for the last digit, which is rarer than the space that a number may begin with.
bool holds_number(std::string_view line, std::string_view number) {
  std::size_t at = line.find(number.back());
  while (at != std::string_view::npos && !line.substr(0, at + 1).ends_with(number)) {
    at = line.find(number.back(), at + 1);
  }
  return at != std::string_view::npos;
}

}  // namespace

// A hash of the digits that matter to these triggers.
std::uint64_t LineMemory::digits_of(std::string_view line, std::span<const std::uint32_t> triggers) const {
  std::uint64_t key = 0;
  bool minds_digits = false;
  for (const std::uint32_t id : triggers) {
    const Rulebook::Trigger& trigger = m_book.triggers[id];
    minds_digits = minds_digits || trigger.minds_digits;
    // Exit status -9 is not -6.
    for (const std::string& number : trigger.numbers) {
      key = mixed(key, holds_number(line, number) ? 1 : 2);
    }
  }
  return minds_digits ? mixed(key, std::hash<std::string_view>()(line.substr(parse_prefix(line).length)))
                      : key;
}

LineMemory::Reading& LineMemory::place_of(std::uint64_t key) {
  m_remembered.resize(k_remembered_lines);
  // Two places for each key, so that a pair of frequent lines cannot keep evicting each other.
  Reading& one = m_remembered[key % k_remembered_lines];
  Reading& other = m_remembered[(key >> 32) % k_remembered_lines];
  Reading& chosen = one.key == key || (other.key != key && one.uses <= other.uses) ? one : other;
  chosen.uses = chosen.key == key ? chosen.uses : 0;
  chosen.key = key;
  return chosen;
}

void LineMemory::read_in_full(std::string_view text, const SiftedLine& line,
                              std::span<const std::uint32_t> triggers, Reading& reading) const {
  // A piece of a very long line overlaps its neighbours.
  constexpr std::uint32_t k_overlap = k_longest_line / 6;
  const std::size_t begin =
      std::max<std::size_t>(line_begin(text, line.begin), line.begin - std::min(line.begin, k_overlap));
  const std::size_t end = std::min<std::size_t>(line_end(text, line.end), line.end + k_overlap);
  reading.sightings = read_passage(Passage(text, begin, end), triggers, m_book);
  reading.shows_trouble =
      any(reading.sightings, [](const Sighting& sighting) { return is_trouble(sighting.role); });
  const LinePrefix prefix =
      reading.sightings.empty() ? LinePrefix() : parse_prefix(text.substr(line.begin, line.end - line.begin));
  reading.label_begin = prefix.label_begin;
  reading.label_end = prefix.label_end;
}

const LineMemory::Reading& LineMemory::read(std::string_view text, const SiftedLine& line,
                                            std::uint64_t next_shape,
                                            std::span<const std::uint32_t> triggers) {
  static const Reading nothing;
  const auto is_wanted = [&](std::uint32_t id) { return m_timeline.wants(m_book.triggers[id].rule); };
  if (!line.triggers.may_be_trouble && !any(triggers, is_wanted)) {
    return nothing;
  }
  const std::string_view raw = text.substr(line.begin, line.end - line.begin);
  if (m_bytes_read < k_bytes_read_afresh) {
    m_bytes_read += raw.size() + k_cost_of_a_line;
    read_in_full(text, line, triggers, m_fresh);
    return m_fresh;
  }
  if (m_sightings_held > k_most_sightings_held) {
    m_remembered.clear();
    m_sightings_held = 0;
  }
  const std::uint64_t kind =
      mixed(line.triggers.reads_digits ? digits_of(raw, triggers) : 0, line.triggers.hash);
  Flood& flood = m_floods[kind % m_floods.size()];
  const auto recall = [&](std::uint64_t key) -> const Reading& {
    Reading& reading = place_of(key);
    if (reading.uses == 0 && flood.kind == kind && flood.lines >= k_lines_of_a_flood &&
        ++flood.lines % k_uses_of_a_reading != 0) {
      return flood.reading;
    }
    if (reading.uses++ % k_uses_of_a_reading == 0) {
      m_sightings_held -= reading.sightings.size();
      read_in_full(text, line, triggers, reading);
      m_sightings_held += reading.sightings.size();
      if (reading.uses == 1) {
        flood.note(kind, reading);
      }
    }
    return reading;
  };
  const std::uint64_t key = mixed(line.shape, kind);
  const Reading& usual = recall(key);
  // The next line may say that the job got over it.
  return usual.shows_trouble && usual.uses > 1 && &usual != &flood.reading ? recall(mixed(key, next_shape))
                                                                           : usual;
}

void LineMemory::Flood::note(std::uint64_t new_kind, const Reading& latest) {
  lines = new_kind == kind && latest.shows_trouble ? lines + 1 : 0;
  kind = new_kind;
  if (lines >= k_lines_of_a_flood) {
    reading = {.sightings = latest.sightings, .shows_trouble = true};
  }
}

}  // namespace gpuready::explain
