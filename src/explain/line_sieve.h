#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "explain/rules.h"

namespace gpuready::explain {

// What one thread writes at every line must not share a cache line with what another reads as often.
constexpr std::size_t k_cache_line = 128;

struct TriggerList {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
  std::uint32_t hash = 0;
  bool reads_digits = false;
  bool may_be_trouble = false;
};

// A line, or a piece of a very long one.
struct SiftedLine {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  std::uint32_t breaks_before = 0;  // in its slice
  std::uint32_t gathered_end = 0;   // 0 unless it had to be searched
  std::uint64_t shape = 0;
  TriggerList triggers;

  bool was_searched() const { return gathered_end != 0; }
};

// One thread's share of the text. It is used again for the sake of its buffers.
struct alignas(k_cache_line) LogSlice {
  std::size_t from = 0;
  std::size_t to = 0;
  std::uint32_t line_breaks = 0;
  std::vector<SiftedLine> lines;
  std::vector<std::uint32_t> candidates;  // the lines that have triggers
  std::vector<std::uint32_t> triggers;    // of the lines that were searched
  std::vector<std::uint32_t> lessons;     // some lines of a new shape
  std::string gathered;
  std::vector<AnchorSearch::Hit> hits;
};

// Finds the triggers that each line may match. It remembers them by the line's shape, so that a log's routine
// is hashed but not searched.
class alignas(k_cache_line) LineSieve {
public:
  explicit LineSieve(const Rulebook& book) : m_book(book) {}

  // Fills in the slice from its bounds. Several threads may do so at once.
  void sift(std::string_view text, char line_break, LogSlice& slice) const;
  // They hold until the next call of learn() or forget().
  std::span<const std::uint32_t> triggers_of(const SiftedLine& line, const LogSlice& slice) const {
    return std::span(line.was_searched() ? slice.triggers : m_known_triggers)
        .subspan(line.triggers.first, line.triggers.count);
  }
  void learn(const LogSlice& slice);
  void forget();

private:
  struct Known {
    std::uint64_t shape = 0;
    TriggerList triggers;
  };

  const Known* find(std::uint64_t shape) const;
  void search_unknown_lines(std::string_view text, LogSlice& slice) const;
  TriggerList close_list(std::string_view text, const SiftedLine& line, std::size_t first,
                         LogSlice& slice) const;
  void pick_candidates(std::string_view text, LogSlice& slice) const;

  const Rulebook& m_book;
  std::vector<Known> m_known;
  std::vector<std::uint32_t> m_known_triggers;
};

}  // namespace gpuready::explain
