#include "explain/pattern.h"

#include "util/ranges.h"

namespace gpuready::explain {
namespace {

constexpr std::size_t k_not_found = std::string_view::npos;
constexpr std::size_t k_longest_word = 700;

std::string fold(std::string text) {
  static constexpr auto k_folded = [] {
    std::array<char, 256> table{};
    for (int byte = 0; byte < 256; ++byte) {
      table[byte] = folded(static_cast<char>(byte));
    }
    return table;
  }();
  for (char& c : text) {
    c = k_folded[static_cast<unsigned char>(c)];
  }
  return text;
}

std::uint16_t pair_hash(char first, char second) {
  return (static_cast<unsigned char>(first) * 37U + static_cast<unsigned char>(second)) %
         std::tuple_size_v<BytePairs>;
}

Strings expand_alternatives(const std::string& source) {
  const std::size_t open = source.find('{');
  const std::size_t close = source.find('}', open);
  if (close == k_not_found) {
    return {source};
  }
  Strings expanded;
  const Strings tails = expand_alternatives(source.substr(close + 1));
  for (const std::string_view choice :
       split(std::string_view(source).substr(open + 1, close - open - 1), '|')) {
    for (const std::string& tail : tails) {
      expanded.push_back(source.substr(0, open).append(choice).append(tail));
    }
  }
  return expanded;
}

bool is_word_character(char c) {
  return c != ' ' && c != '\'' && c != '"' && c != '`';
}

// The length of a capture such as <name:n> at the start of `source`, or 0.
std::size_t capture_length(std::string_view source) {
  const std::size_t close = source.find_first_not_of("abcdefghijklmnopqrstuvwxyz_#:", 1);
  return source.starts_with('<') && close != k_not_found && close > 1 && source[close] == '>' ? close + 1 : 0;
}

std::size_t number_end(std::string_view text, std::size_t at) {
  const std::size_t limit = std::min(text.size(), at + 32);
  std::size_t end = at;
  while (end < limit && (is_digit(text[end]) ||
                         (text[end] == '.' && end > at && end + 1 < limit && is_digit(text[end + 1])))) {
    ++end;
  }
  return end;
}

// A word ends where the literal after it begins or, without one, before any closing punctuation.
std::size_t word_end(std::string_view text, std::size_t at, std::string_view following) {
  const std::size_t limit = std::min(text.size(), at + k_longest_word);
  std::size_t end = at;
  while (end < limit && is_word_character(text[end]) &&
         (end == at || following.empty() || !text.substr(end).starts_with(following))) {
    ++end;
  }
  while (following.empty() && end > at && contains(".,:;)]", text.substr(end - 1, 1))) {
    --end;
  }
  return end;
}

void store_capture(Captures& captures, const std::string& name, std::string_view value) {
  if (name != "_" && name != "#") {
    captures[name] = value;
  }
}

}  // namespace

MatchText::MatchText(std::string content, std::size_t message_start)
    : text(std::move(content)), folded(fold(text)), start(message_start) {}

const BytePairs& MatchText::pairs() const {
  if (!m_pairs) {
    BytePairs& pairs = m_pairs.emplace();
    const std::string_view bytes = folded;
    for (std::size_t at = 1; at < bytes.size(); ++at) {
      pairs[pair_hash(bytes[at - 1], bytes[at])] = true;
    }
  }
  return *m_pairs;
}

Result<Patterns> Pattern::compile(const Strings& sources, Case letter_case) {
  Patterns patterns;
  for (const std::string& source : sources) {
    for (const std::string& variant : expand_alternatives(source)) {
      patterns.push_back(TRY(parse(variant, source, letter_case)));
    }
  }
  return patterns;
}

std::set<std::string> Pattern::capture_names(std::string_view source) {
  std::set<std::string> names;
  for (std::size_t at = source.find('<'); at != k_not_found; at = source.find('<', at + 1)) {
    if (const std::size_t length = capture_length(source.substr(at)); length > 0) {
      names.emplace(split_once(source.substr(at + 1, length - 2), ":").first);
    }
  }
  return names;
}

Result<Pattern> Pattern::parse(std::string_view variant, const std::string& written, Case letter_case) {
  Pattern pattern;
  pattern.m_case_sensitive = letter_case == Case::exact;
  pattern.m_at_start = variant.starts_with('^');
  variant.remove_prefix(pattern.m_at_start ? 1 : 0);
  pattern.m_at_end = variant.ends_with('$');
  variant.remove_suffix(pattern.m_at_end ? 1 : 0);
  for (std::string_view part : split(variant, '*')) {
    Segment& segment = pattern.m_segments.emplace_back();
    while (!part.empty()) {
      const std::size_t length = capture_length(part);
      const bool after_literal = !segment.empty() && segment.back().kind == Piece::Kind::literal;
      if (length > 0) {
        if (!segment.empty() && !after_literal) {
          return fail("the pattern \"{pattern}\" has two captures with nothing between them", written);
        }
        const auto [name, type] = split_once(part.substr(1, length - 2), ":");
        segment.push_back(
            {type == "n" || name == "#" ? Piece::Kind::number : Piece::Kind::word, std::string(name)});
        part.remove_prefix(length);
        continue;
      }
      const std::string literal(part.substr(0, part.find('<', 1)));
      if (!after_literal) {
        segment.emplace_back();
      }
      segment.back().text += pattern.m_case_sensitive ? literal : fold(literal);
      part.remove_prefix(literal.size());
    }
    if (!any(segment, [](const Piece& piece) { return piece.kind == Piece::Kind::literal; })) {
      return fail("the pattern \"{pattern}\" needs plain text on each side of a *", written);
    }
  }
  for (const std::string_view literal : pattern.literals()) {
    for (std::size_t at = 1; at < literal.size(); ++at) {
      pattern.m_pairs.push_back(pair_hash(folded(literal[at - 1]), folded(literal[at])));
    }
  }
  return pattern;
}

std::optional<std::size_t> Pattern::match_from(const Segment& segment, std::size_t index,
                                               const MatchText& line, std::size_t at,
                                               Captures& captures) const {
  const std::string_view text = compared(line);
  for (; index < segment.size(); ++index) {
    const Piece& piece = segment[index];
    if (piece.kind == Piece::Kind::literal) {
      if (!text.substr(at).starts_with(piece.text)) {
        return std::nullopt;
      }
      at += piece.text.size();
      continue;
    }
    const std::string_view following =
        index + 1 < segment.size() ? segment[index + 1].text : std::string_view();
    const std::size_t end =
        piece.kind == Piece::Kind::number ? number_end(text, at) : word_end(text, at, following);
    if (end == at) {
      return std::nullopt;
    }
    store_capture(captures, piece.text, std::string_view(line.text).substr(at, end - at));
    at = end;
  }
  return at;
}

// Searches from match.end for the segment's first literal. A capture before that is read backwards.
bool Pattern::find_segment(std::size_t index, const MatchText& line, PatternMatch& match) const {
  const Segment& segment = m_segments[index];
  const std::string_view text = compared(line);
  const std::size_t lead = segment.front().kind == Piece::Kind::literal ? 0 : 1;
  // A short literal, such as a colon, occurs often in an ordinary message, so it gets more tries.
  const int most_tries = segment[lead].text.size() < 4 ? 400 : 24;
  const bool at_start = index == 0 && m_at_start;
  const std::string_view searched =
      at_start && lead == 0 ? text.substr(0, line.start + segment[0].text.size()) : text;
  std::size_t at = searched.find(segment[lead].text, match.end);
  for (int tries = 0; at != k_not_found && tries < most_tries;
       at = searched.find(segment[lead].text, at + 1), ++tries) {
    std::size_t begin = at;
    const auto is_in_capture = [&](char c) {
      return segment[0].kind == Piece::Kind::number ? is_digit(c) || c == '.'
                                                    : is_word_character(c) && c != '(';
    };
    const std::size_t earliest = std::max(match.end, at > line.start ? line.start : 0);
    while (lead == 1 && begin > earliest && at - begin < k_longest_word && is_in_capture(text[begin - 1])) {
      --begin;
    }
    const bool misplaced =
        at_start && (begin > line.start || (begin > 0 && !contains(" :])>'\"", text.substr(begin - 1, 1))));
    if ((lead == 1 && begin == at) || misplaced) {
      continue;
    }
    const auto end = match_from(segment, lead, line, at, match.captures);
    if (!end || (m_at_end && index + 1 == m_segments.size() && *end != text.size())) {
      continue;
    }
    if (lead == 1) {
      store_capture(match.captures, segment[0].text, std::string_view(line.text).substr(begin, at - begin));
    }
    if (index == 0) {
      match.begin = begin;
    }
    match.end = *end;
    return true;
  }
  return false;
}

std::optional<PatternMatch> Pattern::find(const MatchText& line) const {
  const BytePairs& present = line.pairs();
  if (!all(m_pairs, [&](std::uint16_t pair) { return present[pair]; })) {
    return std::nullopt;
  }
  PatternMatch match;
  for (std::size_t index = 0; index < m_segments.size(); ++index) {
    if (!find_segment(index, line, match)) {
      return std::nullopt;
    }
  }
  return match;
}

std::string_view Pattern::anchor() const {
  const auto letters = [](std::string_view text) {
    return std::count_if(text.begin(), text.end(), [](char c) { return is_letter(c) || (c & 0x80) != 0; });
  };
  std::string_view best;
  for (const std::string_view literal : literals()) {
    if (letters(literal) > letters(best)) {
      best = literal;
    }
  }
  return best;
}

std::string Pattern::anchor_in_context() const {
  const std::string_view literal = anchor();
  std::string text(literal);
  for (const Segment& segment : m_segments) {
    for (std::size_t index = 0; index < segment.size(); ++index) {
      if (segment[index].text.data() != literal.data()) {
        continue;
      }
      const auto is_number = [&](std::size_t at) {
        return at < segment.size() && segment[at].kind == Piece::Kind::number;
      };
      if (is_number(index - 1)) {
        text.insert(0, "0");
      }
      if (is_number(index + 1)) {
        text += '0';
      } else if (m_at_end && &segment[index] == &m_segments.back().back()) {
        text += '\n';
      }
    }
  }
  return text;
}

std::vector<std::string_view> Pattern::literals() const {
  std::vector<std::string_view> found;
  for (const Segment& segment : m_segments) {
    for (const Piece& piece : segment) {
      if (piece.kind == Piece::Kind::literal) {
        found.emplace_back(piece.text);
      }
    }
  }
  return found;
}

std::size_t Pattern::literal_length() const {
  std::size_t length = 0;
  for (const Segment& segment : m_segments) {
    for (const Piece& piece : segment) {
      length += piece.kind == Piece::Kind::literal ? piece.text.size() : 0;
    }
  }
  return length;
}

bool Pattern::captures(std::string_view name) const {
  return any(m_segments, [&](const Segment& segment) {
    return any(segment,
               [&](const Piece& piece) { return piece.kind != Piece::Kind::literal && piece.text == name; });
  });
}

Strings Pattern::numbers() const {
  Strings found;
  for (const std::string_view text : literals()) {
    for (std::size_t at = 0; (at = text.find_first_of("0123456789", at)) != k_not_found;) {
      const std::size_t begin = at > 0 && contains(" -=", text.substr(at - 1, 1)) ? at - 1 : at;
      at = number_end(text, at);
      if (begin == 0 || !is_digit(text[begin]) || !is_letter(text[begin - 1])) {
        found.emplace_back(text.substr(begin, at - begin));
      }
    }
  }
  return found;
}

std::optional<PatternMatch> find_any(const Patterns& patterns, const MatchText& line) {
  for (const Pattern& pattern : patterns) {
    if (auto match = pattern.find(line)) {
      return match;
    }
  }
  return std::nullopt;
}

}  // namespace gpuready::explain
