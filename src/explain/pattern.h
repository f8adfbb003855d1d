#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "util/result.h"
#include "util/text.h"

// The patterns of data/logs/. They never backtrack across a gap, so no log can make them slow.
//
//   *        any text                 <name>     a word, kept under that name (<_> keeps nothing)
//   {a|b|}   one of these             <name:n>   a number or version (<#> keeps nothing)
//   ^  $     the message's start, after any prefixes, and its end
//
// Case is ignored, and ' stands for every kind of quotation mark.
namespace gpuready::explain {

using Captures = std::map<std::string, std::string>;

constexpr char folded(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c == '"' || c == '`' ? '\'' : c;
}

// The pairs of neighbouring bytes in a text, hashed. A text that lacks one of a pattern's cannot match it.
using BytePairs = std::array<bool, 1024>;

// A line as patterns see it.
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

struct Match {
  std::size_t begin = 0;
  std::size_t end = 0;
  Captures captures;
};

class Pattern {
public:
  enum class Case { ignored, exact };

  // One pattern for each combination of alternatives.
  static Result<std::vector<Pattern>> compile(const Strings& sources, Case letter_case = Case::ignored);

  std::optional<Match> find(const MatchText& line) const;

  // Text that every match holds, and that few other lines should.
  std::string_view anchor() const;
  // The anchor, with a 0 for a number beside it and a line break for the message's end.
  std::string anchor_in_context() const;
  std::vector<std::string_view> literals() const;
  std::size_t literal_length() const;
  // The numbers that it spells out, other than in names, each with the sign or space before it.
  Strings numbers() const;
  bool minds_case() const { return m_exact; }
  bool captures(std::string_view name) const;
  // Whether it is looked for across line breaks too. A short pattern would match there by chance.
  bool may_be_wrapped() const { return !m_at_start && !m_at_end && literal_length() >= 14; }

private:
  struct Piece {
    enum class Kind { literal, word, number };
    Kind kind = Kind::literal;
    std::string text;  // the literal, or the capture's name
  };
  // The pieces between two gaps.
  using Segment = std::vector<Piece>;

  static Result<Pattern> parse(std::string_view source, Case letter_case);
  bool find_segment(std::size_t index, const MatchText& line, Match& match) const;
  std::optional<std::size_t> match_from(const Segment& segment, std::size_t index, const MatchText& line,
                                        std::size_t at, Captures& captures) const;
  std::string_view compared(const MatchText& line) const { return m_exact ? line.text : line.folded; }

  std::vector<Segment> m_segments;
  std::vector<std::uint16_t> m_pairs;
  bool m_at_start = false;
  bool m_at_end = false;
  bool m_exact = false;
};

using Patterns = std::vector<Pattern>;

std::optional<Match> find_any(const Patterns& patterns, const MatchText& line);

}  // namespace gpuready::explain
