// Packages take requirements and versions apart with regular expressions before they compare them. This is a
// backtracking matcher that works on the pattern's text, which is enough for such short inputs.
#include "formats/python/regex.h"

#include <functional>

#include "util/text.h"

namespace gpuready::formats {
namespace {

class RegexMatcher {
public:
  // Matches whatever follows, from a position in the text.
  using Rest = std::function<bool(std::size_t)>;

  RegexMatcher(std::string_view pattern, std::string_view text) : m_pattern(pattern), m_text(text) {}

  std::optional<RegexMatch> run(RegexPlace place, std::size_t start) {
    m_groups.resize(groups_before(m_pattern.size()) + 1);
    for (std::size_t at = start; at <= m_text.size() && !m_gave_up; ++at) {
      const bool matches = match_alternatives(0, m_pattern.size(), at, [&](std::size_t end) {
        m_groups[0] = m_text.substr(at, end - at);
        return place != RegexPlace::whole_text || end == m_text.size();
      });
      if (matches && !m_gave_up) {
        return RegexMatch{m_groups};
      }
      if (place != RegexPlace::anywhere) {
        break;
      }
    }
    return m_gave_up ? std::nullopt : std::optional(RegexMatch());
  }

private:
  static constexpr int k_most_steps = 1500;  // also bounds the depth of recursion

  bool give_up() {
    m_gave_up = true;
    return false;
  }

  // The position after the character, escape, class or group at `at`. Past the end if it is not closed.
  std::size_t atom_end(std::size_t at) const {
    const char opening = m_pattern[at];
    if (opening != '[' && opening != '(') {
      return at + (opening == '\\' ? 2 : 1);
    }
    for (++at; at < m_pattern.size() && m_pattern[at] != (opening == '[' ? ']' : ')');) {
      at = opening == '(' || m_pattern[at] == '\\' ? atom_end(at) : at + 1;
    }
    return at + 1;
  }

  std::size_t groups_before(std::size_t end) const {
    std::size_t count = 0;
    for (std::size_t at = 0; at < end; at = m_pattern[at] == '(' ? at + 1 : atom_end(at)) {
      count += m_pattern[at] == '(' && !m_pattern.substr(at).starts_with("(?:") ? 1 : 0;
    }
    return count;
  }

  bool matches_escape(char escape, char c) {
    switch (escape) {
      case 'd':
      case 'D':
        return is_digit(c) == (escape == 'd');
      case 's':
      case 'S':
        return is_space(c) == (escape == 's');
      case 'w':
      case 'W':
        return (is_alphanumeric(c) || c == '_') == (escape == 'w');
      default:
        return is_alphanumeric(escape) ? give_up() : c == escape;
    }
  }

  bool matches_character(std::string_view atom, char c) {
    if (atom.front() != '[') {
      return atom.front() == '\\' ? matches_escape(atom[1], c)
                                  : atom.front() == c || (atom == "." && c != '\n');
    }
    std::string_view members = atom.substr(1, atom.size() - 2);
    const bool is_negated = consume_prefix(members, "^");
    bool found = members.empty() && give_up();
    for (std::size_t at = 0; at < members.size(); ++at) {
      if (members[at] == '\\' && at + 1 < members.size()) {
        found |= matches_escape(members[++at], c);
      } else if (at + 2 < members.size() && members[at + 1] == '-') {
        found |= c >= members[at] && c <= members[at + 2];
        at += 2;
      } else {
        found |= c == members[at];
      }
    }
    return found != is_negated;
  }

  bool match_atom(std::size_t begin, std::size_t end, std::size_t at, const Rest& rest) {
    const std::string_view atom = m_pattern.substr(begin, end - begin);
    if (atom == "^" || atom == "$") {
      return at == (atom == "^" ? 0 : m_text.size()) && rest(at);
    }
    if (atom.starts_with("(?:")) {
      return match_alternatives(begin + 3, end - 1, at, rest);
    }
    if (contains("?*+{)", atom.substr(0, 1))) {
      return give_up();
    }
    if (atom.front() != '(') {
      return at < m_text.size() && matches_character(atom, m_text[at]) && rest(at + 1);
    }
    std::optional<std::string_view>& group = m_groups[groups_before(begin) + 1];
    return match_alternatives(begin + 1, end - 1, at, [&](std::size_t after) {
      const auto earlier = std::exchange(group, m_text.substr(at, after - at));
      if (rest(after)) {
        return true;
      }
      group = earlier;
      return false;
    });
  }

  bool match_repeated(std::size_t begin, std::size_t end, std::pair<std::int64_t, std::int64_t> counts,
                      std::size_t at, const Rest& rest) {
    if (++m_steps > k_most_steps || m_gave_up) {
      return give_up();
    }
    const Rest again = [&](std::size_t after) {
      return match_repeated(begin, end, {counts.first - 1, after == at ? 0 : counts.second - 1}, after, rest);
    };
    return (counts.second > 0 && match_atom(begin, end, at, again)) || (counts.first <= 0 && rest(at));
  }

  bool match_sequence(std::size_t begin, std::size_t end, std::size_t at, const Rest& rest) {
    if (begin >= end) {
      return rest(at);
    }
    const std::size_t after_atom = atom_end(begin);
    if (after_atom > end) {
      return give_up();
    }
    const std::string_view following = m_pattern.substr(after_atom, end - after_atom);
    std::pair<std::int64_t, std::int64_t> counts{1, 1};
    std::size_t next = after_atom;
    if (following.starts_with('{')) {
      const std::string_view range = text_between(following, "{", "}");
      const auto [least, most] = split_once(range, ",");
      counts = {parse_integer(least).value_or(0),
                parse_integer(contains(range, ",") ? most : least).value_or(k_most_steps)};
      next += range.size() + 2;
      if (range.size() > 8) {
        return give_up();
      }
    } else if (!following.empty() && contains("?*+", following.substr(0, 1))) {
      counts = {following.front() == '+' ? 1 : 0, following.front() == '?' ? 1 : k_most_steps};
      ++next;
    }
    return match_repeated(begin, after_atom, counts, at,
                          [&](std::size_t after) { return match_sequence(next, end, after, rest); });
  }

  bool match_alternatives(std::size_t begin, std::size_t end, std::size_t at, const Rest& rest) {
    for (std::size_t bar = begin; bar < end; bar = atom_end(bar)) {
      if (m_pattern[bar] == '|') {
        return match_sequence(begin, bar, at, rest) || match_alternatives(bar + 1, end, at, rest);
      }
    }
    return match_sequence(begin, end, at, rest);
  }

  std::string_view m_pattern;
  std::string_view m_text;
  std::vector<std::optional<std::string_view>> m_groups;
  int m_steps = 0;
  bool m_gave_up = false;
};

}  // namespace

std::optional<RegexMatch> match_regex(std::string_view pattern, std::string_view text, RegexPlace place,
                                      std::size_t start) {
  constexpr std::size_t k_longest = 200;
  if (pattern.size() > k_longest || text.size() > k_longest || text.ends_with('\n')) {
    return std::nullopt;
  }
  return RegexMatcher(pattern, text).run(place, start);
}

}  // namespace gpuready::formats
