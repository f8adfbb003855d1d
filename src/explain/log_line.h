#pragma once

// Rules match messages, but a log holds lines: prefixed by launchers, interleaved between ranks, and
// sometimes wrapped by a terminal or an email client. These types recover the message and its neighbours.

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "explain/pattern.h"

namespace gpuready::explain {

// What launchers, loggers and mail programs put before a message.
struct LinePrefix {
  std::size_t length = 0;
  std::optional<int> rank;  // torch's own label, which only uncaught errors and its C++ messages carry
  std::optional<int> task;  // the launcher's label
  std::string_view host;
  // The range of the line that holds the rank, task and host.
  std::size_t label_begin = 0;
  std::size_t label_end = 0;
};

LinePrefix parse_prefix(std::string_view line);

struct LogLine : MatchText {
  LogLine() = default;
  // Normalises white space and quotation marks.
  explicit LogLine(std::string_view raw);

  // Properties of the raw line, before normalisation.
  std::size_t width = 0;
  bool starts_with_space = false;
  bool ends_with_space = false;

  std::optional<int> rank;
  std::optional<int> task;
};

// A line and its neighbours from the same rank. Neighbours are parsed on demand.
class LineContext {
public:
  // The greatest distance in lines that at() looks.
  enum class Reach { near = 40, far = 240 };

  // [begin, end) is the line within `text`.
  LineContext(std::string_view text, std::size_t begin, std::size_t end)
      : m_text(text), m_begin(begin), m_end(end), m_line(text.substr(begin, end - begin)) {}

  const LogLine& line() const { return m_line; }
  // The line `distance` below this one (above, if negative), not counting blank ones. Null if there is none.
  const LogLine* at(int distance, Reach reach = Reach::near) const;
  // The nearest match within `above` lines above and `below` lines below.
  std::optional<PatternMatch> find_near(const Patterns& patterns, int above, int below) const;
  // The messages of this line and of the next `below` lines, joined.
  MatchText joined_with_next(int below) const;

  struct Unwrapped {
    MatchText text;
    // The range of `text` that is this line.
    std::size_t line_begin = 0;
    std::size_t line_end = 0;
    int lines_above = 0;
    bool is_likely = false;
  };
  // True if the line looks hard-wrapped by an email client or terminal.
  bool looks_wrapped() const;
  // Up to two guesses at the original line, on the assumption that it was hard-wrapped.
  const std::vector<Unwrapped>& unwrapped() const;

private:
  std::string_view m_text;
  mutable std::size_t m_begin;
  mutable std::size_t m_end;
  LogLine m_line;
  mutable std::deque<LogLine> m_above;
  mutable std::deque<LogLine> m_below;
  mutable std::optional<std::vector<Unwrapped>> m_unwrapped;
};

// A longer line is split into pieces.
constexpr std::size_t k_longest_line = 3000;

// A carriage return ends a line too, as in a progress bar.
constexpr bool is_line_break(char c) {
  return c == '\n' || c == '\r';
}

// The first position at or after `at` that is not inside a UTF-8 character.
constexpr std::size_t next_character_start(std::string_view text, std::size_t at) {
  const std::size_t limit = std::min(at + 3, text.size());
  while (at > 0 && at < limit && (text[at] & 0xC0) == 0x80) {
    ++at;
  }
  return at;
}

// The bounds of the line around `position`.
std::size_t line_begin(std::string_view text, std::size_t position);
std::size_t line_end(std::string_view text, std::size_t position);

}  // namespace gpuready::explain
