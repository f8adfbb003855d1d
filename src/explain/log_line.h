#pragma once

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
  // The stretch that holds those three.
  std::size_t label_begin = 0;
  std::size_t label_end = 0;
};

LinePrefix parse_prefix(std::string_view line);

struct LogLine : MatchText {
  LogLine() = default;
  // Converts Japanese encodings, and evens out spaces and quotation marks.
  explicit LogLine(std::string_view raw);

  // As it was before that.
  std::size_t width = 0;
  bool starts_with_space = false;
  bool ends_with_space = false;
  std::optional<int> rank;
  std::optional<int> task;
};

// A line and its neighbours from the same rank, which are read only when asked for.
class Passage {
public:
  // The most lines away that may be asked for.
  enum class Reach { near = 40, far = 240 };

  // [begin, end) is the line within `text`.
  Passage(std::string_view text, std::size_t begin, std::size_t end)
      : m_text(text), m_begin(begin), m_end(end), m_line(text.substr(begin, end - begin)) {}

  const LogLine& line() const { return m_line; }
  // The line `distance` below this one (above, if negative), not counting blank ones. Null if there is none.
  const LogLine* at(int distance, Reach reach = Reach::near) const;
  // The nearest match within so many lines above and below.
  std::optional<Match> find_near(const Patterns& patterns, int above, int below) const;
  // The messages of this line and those below it, as one.
  MatchText continued(int below) const;

  struct Unwrapped {
    MatchText text;
    std::size_t line_begin = 0;
    std::size_t line_end = 0;
    int lines_above = 0;
    bool is_likely = false;
  };
  // It is quoted and as narrow as a mail, or the line before it fills a terminal.
  bool shows_wrapping() const;
  // The line as it was if a mail program or a terminal has wrapped it: none, one or two guesses.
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

// A longer line is taken in pieces.
constexpr std::size_t k_longest_line = 3000;

// A carriage return ends a line too, as in a progress bar.
constexpr bool is_line_break(char c) {
  return c == '\n' || c == '\r';
}

// The bounds of the line around `position`.
std::size_t line_begin(std::string_view text, std::size_t position);
std::size_t line_end(std::string_view text, std::size_t position);

}  // namespace gpuready::explain
