#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "util/result.h"
#include "util/text.h"

// The pattern language of data/logs/. Matching never backtracks across a *, so no log can make it slow.
//
//   *        any text                 <name>     a word, captured under that name (<_> captures nothing)
//   {a|b|}   one of these             <name:n>   a number or version (<#> captures nothing)
//   ^  $     the message's start, after any prefixes, and its end
//
// Case is ignored, and ' stands for every kind of quotation mark.
namespace gpuready::explain {

using Captures = std::map<std::string, std::string>;

constexpr char folded(char c) {
  if (c >= 'A' && c <= 'Z') {
    return static_cast<char>(c + 32);
  }
  return c == '"' || c == '`' ? '\'' : c;
}

// A Bloom filter of the pairs of adjacent bytes in a text. A text that lacks a pair of a pattern cannot
// match.
using BytePairs = std::array<bool, 1024>;

// A line, prepared for matching.
struct MatchText {
  MatchText() = default;
  explicit MatchText(std::string content, std::size_t message_start = 0);

  std::string text;
  std::string folded;     // as long as `text`: lower case, with one kind of quotation mark
  std::size_t start = 0;  // where the prefixes end

  std::string_view message() const { return std::string_view(text).substr(start); }
  const BytePairs& pairs() const;

private:
  mutable std::optional<BytePairs> m_pairs;
};

struct PatternMatch {
  std::size_t begin = 0;
  std::size_t end = 0;
  Captures captures;
};

class Pattern {
public:
  enum class Case { ignored, exact };

  // One pattern for each combination of alternatives.
  static Result<std::vector<Pattern>> compile(const Strings& sources, Case letter_case = Case::ignored);

  // The names of the captures in a pattern as it is written.
  static std::set<std::string> capture_names(std::string_view source);

  std::optional<PatternMatch> find(const MatchText& line) const;

  // The literal with the most letters, which is the one to search for.
  std::string_view anchor() const;
  // The anchor, with a 0 for a number beside it and a line break for the message's end.
  std::string anchor_in_context() const;
  std::vector<std::string_view> literals() const;
  std::size_t literal_length() const;
  // The literal numbers outside names, each with the sign or space before it.
  Strings numbers() const;
  bool is_case_sensitive() const { return m_case_sensitive; }
  bool captures(std::string_view name) const;
  // Whether the pattern is also tried across line breaks. A short pattern would match there by chance.
  bool may_be_wrapped() const { return !m_at_start && !m_at_end && literal_length() >= 14; }

private:
  struct Piece {
    enum class Kind { literal, word, number };
    Kind kind = Kind::literal;
    std::string text;  // the literal, or the capture's name
  };
  // The pieces between two * wildcards.
  using Segment = std::vector<Piece>;

  // `variant` is `written` with its alternatives chosen.
  static Result<Pattern> parse(std::string_view variant, const std::string& written, Case letter_case);
  bool find_segment(std::size_t index, const MatchText& line, PatternMatch& match) const;
  std::optional<std::size_t> match_from(const Segment& segment, std::size_t index, const MatchText& line,
                                        std::size_t at, Captures& captures) const;
  std::string_view compared(const MatchText& line) const {
    return m_case_sensitive ? line.text : line.folded;
  }

  std::vector<Segment> m_segments;
  std::vector<std::uint16_t> m_pairs;
  bool m_at_start = false;
  bool m_at_end = false;
  bool m_case_sensitive = false;
};

using Patterns = std::vector<Pattern>;

std::optional<PatternMatch> find_any(const Patterns& patterns, const MatchText& line);

}  // namespace gpuready::explain
