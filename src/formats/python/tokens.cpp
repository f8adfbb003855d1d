// `check` reads thousands of Python files and may not run Python. It needs only imports, definitions and
// calls, so this is a lexer and not a parser: it finds tokens, statements and the nesting of blocks, in one
// pass.
#include "formats/python/tokens.h"

#include <algorithm>
#include <array>

#include "util/message.h"
#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::formats {
namespace {

constexpr std::size_t k_most_python_tokens = 2'000'000;
constexpr int k_deepest_python_block = 100;  // as in CPython

using CharacterSet = std::array<bool, 256>;

template <typename Predicate>
constexpr CharacterSet characters_where(Predicate predicate) {
  CharacterSet set{};
  for (std::size_t code = 0; code < set.size(); ++code) {
    set[code] = predicate(static_cast<char>(code), code >= 0x80);
  }
  return set;
}

constexpr CharacterSet k_word_characters =
    characters_where([](char c, bool non_ascii) { return non_ascii || c == '_' || is_alphanumeric(c); });
constexpr CharacterSet k_number_characters =
    characters_where([](char c, bool /*non_ascii*/) { return c == '.' || c == '_' || is_alphanumeric(c); });
constexpr CharacterSet k_blank = characters_where([](char c, bool /*non_ascii*/) { return c == ' '; });
constexpr CharacterSet k_comment_text =
    characters_where([](char c, bool /*non_ascii*/) { return c != '\n' && c != '\r'; });
constexpr CharacterSet k_string_text = characters_where([](char c, bool /*non_ascii*/) {
  return c != '\n' && c != '\r' && c != '"' && c != '\'' && c != '\\' && c != '{';
});

constexpr CharacterSet k_plain_code = characters_where([](char c, bool /*non_ascii*/) {
  return bracket_depth_change(c) == 0 && !contains("\n\r\"'\\#", {&c, 1});
});

constexpr std::array<std::string_view, 11> k_block_keywords{
    "if", "elif", "else", "for", "while", "try", "except", "finally", "with", "def", "class"};

// Single quotes are too common for the library's search, which stops at each. This tests 16 places at once.
std::size_t find_three(std::string_view text, char quote, std::size_t at) {
  using Bytes = char __attribute__((vector_size(16)));
  const auto load = [&](std::size_t position) {
    Bytes bytes;
    std::memcpy(&bytes, text.data() + position, sizeof(bytes));
    return bytes;
  };
  for (; at + sizeof(Bytes) + 2 <= text.size(); at += sizeof(Bytes)) {
    const auto matches = (load(at) == quote) & (load(at + 1) == quote) & (load(at + 2) == quote);
    std::array<std::uint64_t, 2> halves{};
    std::memcpy(halves.data(), &matches, sizeof(halves));
    if ((halves[0] | halves[1]) != 0) {
      at += halves[0] == 0 ? sizeof(halves[0]) : 0;
      break;
    }
  }
  for (; at + 3 <= text.size(); ++at) {
    if (text[at] == quote && text[at + 1] == quote && text[at + 2] == quote) {
      return at;
    }
  }
  return std::string_view::npos;
}

struct StatementBounds {
  std::size_t begin;
  std::size_t end;
  int depth;
  int definition_size = 0;
};

class PythonLexer {
public:
  PythonLexer(std::string_view text, FunctionBodies bodies, std::vector<PythonToken>& tokens,
              std::vector<std::string_view>& skipped_globals)
      : m_text(text), m_bodies(bodies), m_tokens(tokens), m_skipped_globals(skipped_globals) {}

  // In a large translation unit, g++ would otherwise not even inline the members of string_view.
  [[gnu::flatten]] std::vector<StatementBounds> run() {
    start_line();
    while (m_at < m_text.size() && m_tokens.size() <= k_most_python_tokens) {
      const char c = m_text[m_at];
      if (c == ' ') {
        skip(k_blank);
      } else if (k_word_characters[static_cast<unsigned char>(c)]) {
        read_word();
      } else if (c == '\n' || c == '\r') {
        skip_line_break();
        if (m_brackets == 0) {
          end_statement();
          start_line();
        }
      } else if (c == '#') {
        skip(k_comment_text);
      } else if (c == '"' || c == '\'') {
        read_string(StringKind::plain);
      } else if (c == '\\' || is_space(c)) {
        ++m_at;
        if (c == '\\') {
          skip_line_break();
        }
      } else {
        read_symbol(c);
      }
    }
    end_statement();
    return std::move(m_statements);
  }

private:
  enum class StringKind { plain, formatted };

  char peek(std::size_t ahead = 0) const {
    return m_at + ahead < m_text.size() ? m_text[m_at + ahead] : '\0';
  }

  // This is the hottest loop. Local copies of the members let the compiler keep them in registers.
  void skip(const CharacterSet& set) {
    const std::string_view text = m_text;
    std::size_t at = m_at;
    while (at < text.size() && set[static_cast<unsigned char>(text[at])]) {
      ++at;
    }
    m_at = at;
  }

  void add_token(std::string_view text, int line, PythonToken::Kind kind) {
    PythonToken& token = m_tokens.emplace_back();
    token.text = text;
    token.line = line;
    token.kind = kind;
  }

  bool skip_line_break() {
    if (peek() != '\r' && peek() != '\n') {
      return false;
    }
    m_at += peek() == '\r' && peek(1) == '\n' ? 2 : 1;
    ++m_line;
    return true;
  }

  // The column of the line's first token, or -1 if it has none.
  int skip_indentation() {
    const std::size_t start = m_at;
    while (m_at + 4 <= m_text.size() && std::memcmp(m_text.data() + m_at, "    ", 4) == 0) {
      m_at += 4;
    }
    skip(k_blank);
    auto column = static_cast<int>(m_at - start);
    for (; peek() == ' ' || peek() == '\t'; ++m_at) {
      column = peek() == '\t' ? column / 8 * 8 + 8 : column + 1;
    }
    return peek() == '#' || peek() == '\n' || peek() == '\r' ? -1 : column;
  }

  void start_line() {
    const int column = skip_indentation();
    if (column < 0) {
      return;
    }
    while (column < m_indents.back()) {
      m_indents.pop_back();
    }
    if (column > m_indents.back()) {
      m_indents.push_back(column);
    }
    m_depth = static_cast<int>(m_indents.size()) - 1;
  }

  void end_statement() {
    if (m_statement_begin < m_tokens.size()) {
      m_statements.push_back({m_statement_begin, m_tokens.size(), m_depth});
    }
    m_statement_begin = m_tokens.size();
    m_open_lambdas = 0;
  }

  void read_word() {
    const std::size_t start = m_at;
    const bool number = is_digit(peek());
    skip(number ? k_number_characters : k_word_characters);
    const std::string_view word = m_text.substr(start, m_at - start);
    if ((peek() == '"' || peek() == '\'') && word.size() <= 2 &&
        word.find_first_not_of("rRbBuUfFtT") == std::string_view::npos) {
      read_string(word.find_first_of("fFtT") == std::string_view::npos ? StringKind::plain
                                                                       : StringKind::formatted);
      m_tokens.back().is_raw = word.find_first_of("rR") != std::string_view::npos;
      return;
    }
    if (m_brackets == 0 && word == "lambda") {
      ++m_open_lambdas;
    }
    add_token(word, m_line, number ? PythonToken::Kind::number : PythonToken::Kind::name);
  }

  void read_string(StringKind kind) {
    const int line = m_line;
    add_token(skip_string(kind, 0), line, PythonToken::Kind::string);
    m_tokens.back().is_formatted = kind == StringKind::formatted;
  }

  [[gnu::noinline, gnu::flatten]] std::string_view skip_string(StringKind kind, int nesting) {
    const char quote = peek();
    const std::size_t quotes = peek(1) == quote && peek(2) == quote ? 3 : 1;
    m_at += quotes;
    const std::size_t start = m_at;
    if (quotes == 3 && kind == StringKind::plain && !m_has_carriage_returns) {
      // A third of all source is docstrings, and the library's search is far quicker than the loop below.
      const std::size_t end = find_closing_quotes(m_text, start, m_text.substr(start - quotes, quotes));
      const std::string_view content = m_text.substr(start, end - start);
      for (std::size_t at = content.find('\n'); at != std::string_view::npos;
           at = content.find('\n', at + 1)) {
        ++m_line;
      }
      m_at = std::min(end + quotes, m_text.size());
      return content;
    }
    for (skip(k_string_text); m_at < m_text.size(); skip(k_string_text)) {
      const char c = m_text[m_at];
      if (c == quote && (quotes == 1 || (peek(1) == quote && peek(2) == quote))) {
        m_at += quotes;
        return m_text.substr(start, m_at - quotes - start);
      }
      if (c == '\n' || c == '\r') {
        if (quotes == 1) {
          break;
        }
        skip_line_break();
      } else if (c == '\\') {
        ++m_at;
        if (!skip_line_break() && peek() != '{') {
          ++m_at;
        }
      } else if (c == '{' && kind == StringKind::formatted && nesting < 32) {
        skip_replacement_field(nesting);
      } else {
        ++m_at;
      }
    }
    m_at = std::min(m_at, m_text.size());
    return m_text.substr(start, m_at - start);
  }

  // From Python 3.12 the expression in an f-string may use the string's own quotes.
  void skip_replacement_field(int nesting) {
    ++m_at;
    if (peek() == '{') {
      ++m_at;
      return;
    }
    for (int open = 0; m_at < m_text.size() && (open > 0 || (peek() != '}' && peek() != ':'));) {
      const char c = peek();
      if (c == '"' || c == '\'') {
        skip_string(m_text[m_at - 1] == 'f' ? StringKind::formatted : StringKind::plain, nesting + 1);
      } else if (!skip_line_break()) {
        open += bracket_depth_change(c);
        ++m_at;
      }
    }
  }

  void note_global_statement() {
    if (peek() == 'g' && m_text.substr(m_at).starts_with("global ")) {
      const std::size_t start = m_at + 7;
      m_skipped_globals.push_back(m_text.substr(start, m_text.find_first_of("\r\n#;", start) - start));
    }
  }

  // Goes to the end of the line, and of the strings that start in it.
  void skip_line_with_strings() {
    for (skip(k_plain_code); m_at < m_text.size() && peek() != '\n'; skip(k_plain_code)) {
      if (peek() == '#') {
        skip(k_comment_text);
      } else if (peek() == '"' || peek() == '\'') {
        skip_unlexed_string();
      } else {
        ++m_at;
      }
    }
  }

  void skip_unlexed_string() {
    const bool is_formatted = m_text[m_at - 1] == 'f' && !is_letter(m_text[m_at - 2]);
    skip_string(is_formatted ? StringKind::formatted : StringKind::plain, 0);
  }

  // Most bodies are followed by another definition, which cannot stand in brackets. So only the indentation
  // and long strings matter, and whole lines can be passed over. False if the body ends in another way.
  bool skip_body_by_lines() {
    for (;;) {
      const std::size_t line_end = std::min(m_text.find('\n', m_at), m_text.size());
      if (m_next_double_quotes < m_at) {
        m_next_double_quotes = find_three(m_text, '"', m_at);
      }
      if (m_next_single_quotes < m_at) {
        m_next_single_quotes = find_three(m_text, '\'', m_at);
      }
      if (std::min(m_next_double_quotes, m_next_single_quotes) < line_end || m_text[line_end - 1] == '\\') {
        skip_line_with_strings();
      } else {
        m_at = line_end;
      }
      const std::size_t end = m_at;
      if (!skip_line_break()) {
        return true;
      }
      if (const int column = skip_indentation(); column >= 0 && column <= m_indents.back()) {
        const std::string_view rest = m_text.substr(m_at);
        m_at = end;
        --m_line;
        return rest.empty() || rest.starts_with("def ") || rest.starts_with("class ") ||
               rest.starts_with("async def ") || (rest.starts_with('@') && !rest.starts_with("@ "));
      }
      note_global_statement();
    }
  }

  // Stops before the line break that ends the body.
  void skip_function_body() {
    const std::size_t start = m_at;
    const int first_line = m_line;
    const std::size_t globals = m_skipped_globals.size();
    if (!m_has_carriage_returns && skip_body_by_lines()) {
      return;
    }
    m_at = start;
    m_line = first_line;
    m_skipped_globals.resize(globals);
    int brackets = 0;
    for (skip(k_plain_code); m_at < m_text.size(); skip(k_plain_code)) {
      const char c = m_text[m_at];
      if (c == '\n' || c == '\r') {
        const std::size_t line_end = m_at;
        skip_line_break();
        const int column = skip_indentation();
        if (brackets <= 0 && column >= 0 && column <= m_indents.back()) {
          m_at = line_end;
          --m_line;
          return;
        }
        note_global_statement();
      } else if (c == '#') {
        skip(k_comment_text);
      } else if (c == '"' || c == '\'') {
        skip_unlexed_string();
      } else {
        brackets += bracket_depth_change(c);
        ++m_at;
        if (c == '\\') {
          skip_line_break();
        }
      }
    }
  }

  void open_block() {
    const PythonToken* opening = &m_tokens[m_statement_begin];
    const bool is_function = opening[opening->is("async") ? 1 : 0].is("def");
    end_statement();
    ++m_depth;
    if (is_function && m_bodies == FunctionBodies::outermost_read) {
      m_bodies = FunctionBodies::skipped;
    } else if (is_function && m_bodies == FunctionBodies::skipped) {
      skip_function_body();
      m_statements.back().definition_size = static_cast<int>(m_text.data() + m_at - opening->text.data());
    }
  }

  bool in_block_header() const {
    if (m_statement_begin == m_tokens.size()) {
      return false;
    }
    const PythonToken& opening = m_tokens[m_statement_begin];
    return opening.is("def") ||
           (opening.is_name() && (has(k_block_keywords, opening.text) || opening.is("async")));
  }

  void read_symbol(char c) {
    const int change = bracket_depth_change(c);
    m_brackets = std::max(0, m_brackets + change);
    std::size_t length = 1;
    if (change == 0 && c != ',' && c != '.' && c != ';') {
      const bool is_pair = (c == '-' && peek(1) == '>') || (peek(1) == c && contains("*/<>", {&c, 1}));
      length = is_pair ? 2 : 1;
      length += peek(length) == '=' ? 1 : 0;
    }
    const bool top_level_colon = c == ':' && length == 1 && m_brackets == 0;
    const bool opens_block = top_level_colon && m_open_lambdas == 0 && in_block_header();
    if (top_level_colon && m_open_lambdas > 0) {
      --m_open_lambdas;
    }
    if (c != ';') {
      add_token(m_text.substr(m_at, length), m_line, PythonToken::Kind::symbol);
    }
    m_at += length;
    if (opens_block) {
      open_block();
    } else if (c == ';') {
      end_statement();
    }
  }

  std::string_view m_text;
  bool m_has_carriage_returns = contains(m_text, "\r");
  FunctionBodies m_bodies;
  std::vector<PythonToken>& m_tokens;
  std::vector<std::string_view>& m_skipped_globals;
  std::vector<StatementBounds> m_statements;
  std::vector<int> m_indents{0};
  std::size_t m_at = 0;
  // Where three quotes come next, unless that is before m_at.
  std::size_t m_next_double_quotes = 0;
  std::size_t m_next_single_quotes = 0;
  std::size_t m_statement_begin = 0;
  int m_line = 1;
  int m_depth = 0;
  int m_brackets = 0;
  int m_open_lambdas = 0;
};

}  // namespace

std::size_t find_closing_quotes(std::string_view text, std::size_t start, std::string_view quotes) {
  const auto find_from = [&](std::size_t at) {
    return quotes.size() == 1 ? text.find(quotes.front(), at) : find_three(text, quotes.front(), at);
  };
  for (std::size_t at = find_from(start); at != std::string_view::npos; at = find_from(at + 1)) {
    std::size_t backslashes = 0;
    while (at - backslashes > start && text[at - backslashes - 1] == '\\') {
      ++backslashes;
    }
    if (backslashes % 2 == 0) {
      return at;
    }
  }
  return text.size();
}

PythonTokens leading_dotted_name(PythonTokens tokens) {
  std::size_t length = 0;
  for (std::size_t i = 0; i < tokens.size() && tokens[i].is_name() && (i == 0 || tokens[i - 1].is("."));
       i += 2) {
    length = i + 1;
  }
  return tokens.first(length);
}

std::size_t find_outside_brackets(PythonTokens tokens, std::string_view word) {
  int depth = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (depth == 0 && tokens[i].text.starts_with(word.front()) && tokens[i].is(word)) {
      return i;
    }
    depth += tokens[i].depth_change();
  }
  return tokens.size();
}

std::string join_tokens(PythonTokens tokens) {
  std::string text;
  for (const PythonToken& token : tokens) {
    text += token.text;
  }
  return text;
}

PythonSource::PythonSource(std::string_view text, FunctionBodies bodies) {
  if (text.size() > k_largest_python_source) {
    m_problem = tr("it is larger than {size}", format_bytes(k_largest_python_source));
    return;
  }
  m_tokens.reserve(
      std::min(text.size() / (bodies == FunctionBodies::skipped ? 16 : 5), k_most_python_tokens));
  const std::vector<StatementBounds> found = PythonLexer(text, bodies, m_tokens, m_skipped_globals).run();
  if (m_tokens.size() > k_most_python_tokens) {
    m_problem = tr("it has more than {limit} words and symbols", k_most_python_tokens);
  } else if (any(found,
                 [](const StatementBounds& bounds) { return bounds.depth > k_deepest_python_block; })) {
    m_problem = tr("it is nested more than {limit} blocks deep", k_deepest_python_block);
  }
  if (m_problem) {
    m_tokens.clear();
    return;
  }
  // Thousands of functions are kept, and most of their text is often a docstring.
  if (bodies == FunctionBodies::outermost_read) {
    m_tokens.shrink_to_fit();
  }
  m_statements = mapped(found, [&](const StatementBounds& bounds) {
    return PythonStatement{.tokens = tokens().subspan(bounds.begin, bounds.end - bounds.begin),
                           .depth = bounds.depth,
                           .definition_size = bounds.definition_size};
  });
  link_blocks();
}

void PythonSource::link_blocks() {
  const int count = static_cast<int>(m_statements.size());
  int open = -1;
  for (int index = 0; index <= count; ++index) {
    while (open >= 0 && (index == count || m_statements[open].depth >= m_statements[index].depth)) {
      m_statements[open].block_end = index;
      open = m_statements[open].parent;
    }
    if (index < count) {
      m_statements[index].parent = std::exchange(open, index);
    }
  }
}

std::optional<std::size_t> PythonSource::parent(std::size_t index) const {
  const int found = m_statements[index].parent;
  return found < 0 ? std::nullopt : std::optional<std::size_t>(found);
}

}  // namespace gpuready::formats
