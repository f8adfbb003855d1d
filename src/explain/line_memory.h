#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "explain/line_sieve.h"
#include "explain/timeline.h"

namespace gpuready::explain {

// Matching a line in full costs microseconds. So once many have been, one that repeats an earlier line's
// shape is given that line's result.
class LineMemory {
public:
  struct Reading {
    std::vector<Sighting> sightings;
    // Where the line names its rank and host. The lines of a flood do not agree on that.
    std::size_t label_begin = 0;
    std::optional<std::size_t> label_end;
    bool shows_trouble = false;
    std::uint64_t key = 0;
    std::uint32_t uses = 0;
  };

  LineMemory(const Rulebook& book, const Timeline& timeline) : m_book(book), m_timeline(timeline) {}

  // The result holds until the next call.
  const Reading& read(std::string_view text, const SiftedLine& line, std::uint64_t next_shape,
                      std::span<const std::uint32_t> triggers);
  // The lines that follow are each read in full, as far as time allows.
  void read_afresh() { m_bytes_read = 0; }

private:
  // Errors that hold the same anchors and yet all differ, as when each names another file. After enough of
  // them, the rest are taken for repeats.
  struct Flood {
    std::uint64_t kind = 0;
    std::uint64_t lines = 0;
    Reading reading;

    void note(std::uint64_t new_kind, const Reading& latest);
  };

  std::uint64_t digits_of(std::string_view line, std::span<const std::uint32_t> triggers) const;
  void read_in_full(std::string_view text, const SiftedLine& line, std::span<const std::uint32_t> triggers,
                    Reading& reading) const;
  Reading& place_of(std::uint64_t key);

  const Rulebook& m_book;
  const Timeline& m_timeline;
  std::uint64_t m_bytes_read = 0;
  std::size_t m_sightings_held = 0;
  std::array<Flood, 251> m_floods;
  Reading m_fresh;
  std::vector<Reading> m_remembered;
};

}  // namespace gpuready::explain
