#include "formats/python/outline.h"

#include <array>

#include "formats/python/tokens.h"
#include "util/text.h"

namespace gpuready::formats {
namespace {

constexpr std::array<bool, 256> k_outline_marks = [] {
  std::array<bool, 256> marks{};
  for (const char c : std::string_view("\n\r#'\"()[]{}=;:\\")) {
    marks[static_cast<unsigned char>(c)] = true;
  }
  return marks;
}();

// The size of the text if there is no further mark. Testing four at once saves most of the loop's own work.
std::size_t find_mark(std::string_view text, std::size_t at) {
  const auto is_mark = [&](std::size_t position) {
    return k_outline_marks[static_cast<unsigned char>(text[position])];
  };
  for (; at + 4 <= text.size(); at += 4) {
#pragma GCC unroll 4
    for (std::size_t offset = 0; offset < 4; ++offset) {
      if (is_mark(at + offset)) {
        return at + offset;
      }
    }
  }
  while (at < text.size() && !is_mark(at)) {
    ++at;
  }
  return std::min(at, text.size());
}

bool is_in_dotted_name(char c) {
  return is_alphanumeric(c) || c == '_' || c == '.' || static_cast<unsigned char>(c) >= 0x80;
}

class OutlineReader {
public:
  explicit OutlineReader(std::string_view text) : m_text(text) {}

  // In a large translation unit, g++ would otherwise not even inline the members of string_view.
  [[gnu::flatten]] PythonOutline run() {
    const std::string_view text = m_text;
    for (std::size_t at = find_mark(text, start_statement(0)); at < text.size(); at = find_mark(text, at)) {
      at = read_mark(text[at], at + 1);
    }
    start_statement(text.size());
    return std::move(m_outline);
  }

private:
  // The dotted name that ends at `end`, or before the spaces there.
  std::string_view name_before(std::size_t end) const {
    while (end > 0 && m_text[end - 1] == ' ') {
      --end;
    }
    constexpr std::size_t k_longest_name = 300;
    std::size_t begin = end;
    while (begin > 0 && end - begin < k_longest_name && is_in_dotted_name(m_text[begin - 1])) {
      --begin;
    }
    return m_text.substr(begin, end - begin);
  }

  std::size_t skip_blanks(std::size_t at) const {
    while (m_text.substr(at).starts_with("    ")) {
      at += 4;
    }
    while (at < m_text.size() && (m_text[at] == ' ' || m_text[at] == '\t')) {
      ++at;
    }
    return at;
  }

  std::size_t start_statement(std::size_t at) {
    if (m_is_binding) {
      m_outline.bindings.append(m_text.substr(m_statement, at - m_statement)).append("\n");
    }
    m_statement = skip_blanks(at);
    const std::string_view rest = m_text.substr(m_statement);
    m_is_binding = rest.starts_with("import ") || rest.starts_with("from ");
    return m_statement;
  }

  void read_equals(std::size_t after) {
    if (!m_open.empty()) {
      const std::string_view keyword = name_before(after - 1);
      if (!keyword.empty() && m_text[m_open.back().position] == '(') {
        Bracket& bracket = m_open.back();
        bracket.callee = bracket.callee ? bracket.callee : name_before(bracket.position);
        if (!bracket.callee->empty()) {
          m_outline.keywords.push_back({*bracket.callee, keyword});
        }
      }
      return;
    }
    const std::size_t begin = skip_blanks(after);
    std::size_t end = begin;
    while (end < m_text.size() && is_in_dotted_name(m_text[end])) {
      ++end;
    }
    const std::string_view value = m_text.substr(begin, end - begin);
    end = skip_blanks(end);
    if (!value.empty() && !value.starts_with("self.") &&
        (end == m_text.size() || contains("\r\n#;", m_text.substr(end, 1)))) {
      const std::string_view target = name_before(after - 1);
      m_is_binding |= target.data() == m_text.data() + m_statement && !contains(target, ".");
    }
  }

  // Returns where to go on. `at` is after the mark.
  std::size_t read_mark(char c, std::size_t at) {
    switch (c) {
      case '\n':
      case '\r':
      case ';':
      case ':':
        return m_open.empty() ? start_statement(at) : skip_blanks(at);
      case '#':
        while (at < m_text.size() && m_text[at] != '\n' && m_text[at] != '\r') {
          ++at;
        }
        return at;
      case '\\':
        return at + (m_text.substr(at).starts_with("\r\n") ? 2 : 1);
      case '"':
      case '\'': {
        const std::size_t quotes = at + 1 < m_text.size() && m_text[at] == c && m_text[at + 1] == c ? 3 : 1;
        return find_closing_quotes(m_text, at + quotes - 1, m_text.substr(at - 1, quotes)) + quotes;
      }
      case '=':
        if (m_text.substr(at).starts_with('=')) {
          return at + 1;
        }
        read_equals(at);
        return at;
      default:
        if (bracket_depth_change(c) > 0) {
          m_open.push_back({at - 1});
        } else if (!m_open.empty()) {
          m_open.pop_back();
        }
        return at;
    }
  }

  struct Bracket {
    std::size_t position;
    std::optional<std::string_view> callee;
  };

  std::string_view m_text;
  PythonOutline m_outline;
  std::vector<Bracket> m_open;
  std::size_t m_statement = 0;
  bool m_is_binding = false;
};

}  // namespace

PythonOutline read_outline(std::string_view text) {
  return OutlineReader(text).run();
}

}  // namespace gpuready::formats
