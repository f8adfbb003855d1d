#include "explain/anchor.h"

#include "explain/anchor_search.h"
#include "explain/log_line.h"
#include "util/byte_vector.h"
#include "util/ranges.h"

namespace gpuready::explain {
namespace {

bool is_ascii(char c) {
  return (c & 0x80) == 0;
}

bool is_in_prefix(std::string_view log, std::size_t position) {
  const std::size_t begin = line_begin(log, position);
  return position - begin < parse_prefix(log.substr(begin, line_end(log, position) - begin)).length;
}

// `word` is in lower case. Only letters are compared, because a terminal may have wrapped the word.
bool starts_with_word(std::string_view text, std::string_view word) {
  std::size_t matched = 0;
  for (std::size_t at = 0; at < text.size() && matched < word.size(); ++at) {
    if (is_letter(text[at]) && folded(text[at]) != word[matched++]) {
      return false;
    }
  }
  return matched == word.size();
}

bool contains_word(std::string_view text, std::string_view word) {
  const auto first = static_cast<unsigned char>(word[0]);
  const auto second = static_cast<unsigned char>(word[1]);
  for (std::size_t at = 0; at + 1 < text.size(); at += sizeof(ByteVector)) {
    const ByteVector next = bytes_at(text, at + 1);
    const auto starts = std::bit_cast<Halves>(((bytes_at(text, at) | ' ') == first) &
                                              (((next | ' ') == second) | (next <= ' ')));
    for (std::size_t half = 0; half < starts.size(); ++half) {
      for (std::uint64_t marks = starts[half] & 0x0101010101010101; marks != 0; marks &= marks - 1) {
        if (starts_with_word(text.substr(at + half * 8 + std::countr_zero(marks) / 8), word)) {
          return true;
        }
      }
    }
  }
  return false;
}

std::string second_keyword(const Pattern& pattern) {
  constexpr std::size_t k_shortest = 3;
  const std::string_view anchor = pattern.anchor();
  std::string longest;
  for (const std::string_view literal : pattern.literals()) {
    if (literal == anchor) {
      continue;
    }
    std::string word;
    for (const char c : literal) {
      if (is_letter(c)) {
        word += folded(c);
      } else {
        word.clear();
      }
      if (word.size() > longest.size() && word.size() >= k_shortest) {
        longest = word;
      }
    }
  }
  return longest;
}

}  // namespace

Anchor::Tail::Tail(std::string_view wanted) {
  for (std::size_t at = 0; at < std::min<std::size_t>(wanted.size(), 2); ++at) {
    const auto byte = static_cast<unsigned char>(is_digit(wanted[at]) ? '0' : folded(wanted[at]));
    m_bytes |= byte << (8 * at);
    m_mask |= 0xFF << (8 * at);
  }
}

// The tail stays unknown for line breaks, runs of spaces and non-ASCII text. matches_from() handles those.
Anchor::Tail::Tail(std::string_view log, std::size_t position) {
  const std::string_view next = log.substr(position + 1, 2);
  const auto is_plain = [](char c) { return is_ascii(c) && c >= ' '; };
  if (next.size() == 2 && is_plain(next[0]) && is_plain(next[1]) && next != "  ") {
    *this = Tail(next);
  }
}

Anchor::Anchor(const Pattern& pattern)
    : m_text(pattern.anchor_in_context()),
      m_case_sensitive(pattern.is_case_sensitive()),
      m_is_ascii(all(m_text, is_ascii)),
      m_may_be_wrapped(pattern.may_be_wrapped()) {
  if (std::string word = second_keyword(pattern); !word.empty()) {
    m_second_keywords.push_back(std::move(word));
  }
  for (std::size_t at = 0; at < m_text.size(); ++at) {
    if (AnchorSearch::compares(m_text[at])) {
      m_last_compared = at;
    }
  }
}

bool Anchor::merge(const Anchor& other) {
  if (key() != other.key()) {
    return false;
  }
  if (!m_second_keywords.empty() && !other.m_second_keywords.empty()) {
    add_once(m_second_keywords, other.m_second_keywords.front());
  } else {
    m_second_keywords.clear();
  }
  return true;
}

bool Anchor::may_end_at(std::string_view log, std::size_t position) const {
  if (m_is_ascii) {
    return matches_from(log, position, 1) && matches_from(log, position, -1);
  }
  const std::string_view last = log.substr(position - std::min<std::size_t>(position, 1), 2);
  return any(last, is_ascii) || contains(m_text, last);
}

bool Anchor::has_second_keyword(std::string_view log, std::size_t begin, std::size_t end) const {
  constexpr std::size_t k_two_wrapped_lines = 400;
  const std::size_t reach = m_may_be_wrapped ? k_two_wrapped_lines : 0;
  const std::string_view around = log.substr(0, end + reach).substr(begin - std::min(begin, reach));
  return m_second_keywords.empty() ||
         any(m_second_keywords, [&](const std::string& word) { return contains_word(around, word); });
}

// Compares the anchor with the log, forwards (1) or backwards (-1) from a hit. An unsigned index that steps
// back from 0 wraps around, which ends its loop.
bool Anchor::matches_from(std::string_view log, std::size_t position, int direction) const {
  std::size_t at = position + direction;
  for (std::size_t index = m_last_compared + direction; index < m_text.size(); index += direction) {
    const std::size_t before_spaces = at;
    while (at < log.size() && is_space(log[at]) && !is_line_break(log[at])) {
      at += direction;
    }
    const char wanted = m_text[index];
    if (at >= log.size() || is_line_break(log[at])) {
      return m_may_be_wrapped || wanted == '\n';
    }
    if (!is_ascii(log[at])) {
      return true;
    }
    const bool spaced = at != before_spaces;
    const bool same_byte =
        (m_case_sensitive ? log[at] : folded(log[at])) == wanted || (is_digit(wanted) && is_digit(log[at]));
    const bool same = wanted == ' ' ? spaced : !spaced && same_byte;
    if (!same) {
      return m_may_be_wrapped && direction < 0 && is_in_prefix(log, at);
    }
    if (wanted != ' ') {
      at += direction;
    }
  }
  return true;
}

}  // namespace gpuready::explain
