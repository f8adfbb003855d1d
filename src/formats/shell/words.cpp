#include <array>

#include "formats/shell/parser.h"
#include "util/ranges.h"

namespace gpuready::formats::shell {
namespace {

using PartKind = WordPart::Kind;

// Longest first.
constexpr std::array<std::string_view, 22> k_parameter_operations{
    ":-", ":=", ":+", ":?", "##", "%%", "//", "/#", "/%", "^^", ",,",
    "-",  "=",  "+",  "?",  "#",  "%",  "/",  "^",  ",",  ":",  "@"};

bool is_one_of(char c, std::string_view characters) {
  return characters.find(c) != std::string_view::npos;
}

bool ends_word(char c) {
  return is_one_of(c, " \t\n;&|()<>");
}

// The length of the parameter's name at the start of `text`. Without braces, $10 is $1 and a 0.
std::size_t parameter_name_length(std::string_view text, std::size_t most_digits) {
  if (text.empty()) {
    return 0;
  }
  if (is_digit(text.front())) {
    return leading_digits(text.substr(0, most_digits)).size();
  }
  std::size_t length = 0;
  while (length < text.size() && (is_alphanumeric(text[length]) || text[length] == '_')) {
    ++length;
  }
  return length == 0 && is_one_of(text.front(), "@*#?$!-") ? 1 : length;
}

}  // namespace

std::string_view Word::bare_text() const {
  const bool is_bare = parts.size() == 1 && parts.front().kind == PartKind::literal && !parts.front().quoted;
  return is_bare ? std::string_view(parts.front().text) : std::string_view();
}

void add_literal(Word& word, std::string_view text, bool quoted) {
  if (word.parts.empty() || word.parts.back().kind != PartKind::literal ||
      word.parts.back().quoted != quoted) {
    word.parts.push_back({PartKind::literal, quoted});
  }
  word.parts.back().text += text;
}

// To bash, <your data> is two redirections or a syntax error. Nobody means those, and `<in >out` differs.
std::size_t Parser::placeholder_length() const {
  // <<your_data>> differs from `<<EOF>>file` by its small letters and its underscore.
  if (peek() == '<' && peek(1) == '<') {
    const std::string_view name = text_between(rest().substr(0, 200), "<<", ">>");
    const bool is_words =
        has(name, '_') && all(name, [](char c) { return c == '_' || (c >= 'a' && c <= 'z'); });
    return is_words && rest().substr(2 + name.size()).starts_with(">>") ? name.size() + 4 : 0;
  }
  if (peek() != '<' || !(is_letter(peek(1)) || is_one_of(peek(1), "/_"))) {
    return 0;
  }
  const std::string_view start = rest().substr(0, 200);
  const std::size_t end = start.find_first_of("<>\n;&", 1);
  if (end == std::string_view::npos || start[end] != '>' || is_space(start[end - 1]) ||
      start.substr(0, end).ends_with(" 2")) {
    return 0;
  }
  return end + 1;
}

bool Parser::at_word() const {
  return !at_end() && (!ends_word(peek()) || rest().starts_with("<(") || rest().starts_with(">(") ||
                       placeholder_length() > 0);
}

Word Parser::word() {
  Word result;
  if (!at_word()) {
    reject_next();
  }
  while (at_word()) {
    if (const std::size_t length = placeholder_length(); length > 0) {
      result.parts.push_back({PartKind::placeholder, false, std::string(advance(length))});
    } else if (accept("<(") || accept(">(")) {
      result.parts.push_back(substitution(PartKind::process, false));
    } else if (is_one_of(peek(), "?*+@!") && peek(1) == '(') {
      // An extended pattern, such as @(a|b).
      add_literal(result, advance(2), false);
      append(result.parts, text_until(")", false).parts);
      add_literal(result, advance(), false);
    } else if (!quoting_or_expansion(result, false)) {
      add_literal(result, advance(), false);
    }
  }
  return result;
}

// The regular expression after =~, where parentheses and | are text.
Word Parser::pattern_word() {
  Word result;
  int depth = 0;
  while (!at_end() && (depth > 0 || !(is_space(peek()) || peek() == ')'))) {
    if (!quoting_or_expansion(result, false)) {
      depth += static_cast<int>(peek() == '(') - static_cast<int>(peek() == ')');
      add_literal(result, advance(), false);
    }
  }
  return result;
}

// Stops before one of `closers`. Pairs of the last closer's brackets are skipped, unless they are braces.
Word Parser::text_until(std::string_view closers, bool quoted) {
  const Level level(*this);
  const int line = m_line;
  const std::string_view brackets = closers.back() == ']' ? "[]" : "()";
  Word result;
  int depth = 0;
  while (!at_end() && (depth > 0 || !is_one_of(peek(), closers))) {
    if (quoted && accept("\"")) {
      double_quoted(result, '"');
    } else if (!quoting_or_expansion(result, quoted)) {
      if (closers.back() != '}') {
        depth += static_cast<int>(peek() == brackets[0]) - static_cast<int>(peek() == brackets[1]);
      }
      add_literal(result, advance(), false);
    }
  }
  if (at_end()) {
    reject(tr("`{closer}` is missing", closers.back()), line);
  }
  return result;
}

bool Parser::quoting_or_expansion(Word& word, bool quoted) {
  if (accept("\\\n")) {
    return true;
  }
  if (peek() == '\\' && (!quoted || is_one_of(peek(1), "$`\"\\"))) {
    advance();
    add_literal(word, advance(), true);
  } else if (!quoted && accept("'")) {
    single_quoted(word);
  } else if (!quoted && (accept("\"") || accept("$\""))) {
    double_quoted(word, '"');
  } else if (!quoted && accept("$'")) {
    escaped_string(word);
  } else if (accept("`")) {
    word.parts.push_back(backquoted(quoted));
  } else if (accept("$")) {
    dollar(word, quoted);
  } else {
    return false;
  }
  return true;
}

// A here-document has the closer '\0', and ends with its text.
void Parser::double_quoted(Word& word, char closer) {
  const int line = m_line;
  if (peek() == closer) {
    add_literal(word, "", true);
  }
  while (!at_end() && peek() != closer) {
    if (closer == '\0' && accept("\\\"")) {
      add_literal(word, "\\\"", true);
    } else if (!quoting_or_expansion(word, true)) {
      add_literal(word, advance(), true);
    }
  }
  if (closer != '\0' && !accept("\"")) {
    reject(tr("a quotation mark is not closed"), line);
  }
}

void Parser::single_quoted(Word& word) {
  const int line = m_line;
  add_literal(word, advance(rest().find('\'')), true);
  if (!accept("'")) {
    reject(tr("a quotation mark is not closed"), line);
  }
}

void Parser::escaped_string(Word& word) {
  const int line = m_line;
  add_literal(word, "", true);
  while (!at_end() && peek() != '\'') {
    if (accept("\\n")) {
      add_literal(word, "\n", true);
    } else if (accept("\\t")) {
      add_literal(word, "\t", true);
    } else if (accept("\\") && !is_one_of(peek(), "\\'\"")) {
      word.parts.push_back({PartKind::placeholder, true, std::string(advance())});
    } else {
      add_literal(word, advance(), true);
    }
  }
  if (!accept("'")) {
    reject(tr("a quotation mark is not closed"), line);
  }
}

void Parser::dollar(Word& word, bool quoted) {
  if (at_arithmetic()) {
    word.parts.push_back({.kind = PartKind::arithmetic, .quoted = quoted});
    word.parts.back().operands.push_back(arithmetic());
  } else if (accept("[")) {
    word.parts.push_back({.kind = PartKind::arithmetic, .quoted = quoted});
    word.parts.back().operands.push_back(text_until("]", false));
    advance();
  } else if (accept("(")) {
    word.parts.push_back(substitution(PartKind::command, quoted));
  } else if (accept("{")) {
    word.parts.push_back(braced_parameter(quoted));
  } else if (const std::size_t length = parameter_name_length(rest(), 1); length > 0) {
    word.parts.push_back({PartKind::parameter, quoted, std::string(advance(length))});
  } else {
    add_literal(word, "$", quoted);
  }
}

WordPart Parser::braced_parameter(bool quoted) {
  WordPart part{PartKind::parameter, quoted};
  if (is_one_of(peek(), "#!") && peek(1) != '}') {
    part.prefix = advance();
  }
  part.text = advance(parameter_name_length(rest(), 4));
  if (accept("[")) {
    part.subscript.push_back(text_until("]", false));
    advance();
  }
  if (const auto* operation =
          first(k_parameter_operations, [&](std::string_view each) { return rest().starts_with(each); })) {
    part.operation = advance(operation->size());
  }
  // Single quotes are text in the default value of a quoted parameter, but not in a pattern.
  const bool is_text = quoted && !part.operation.empty() && is_one_of(part.operation.back(), "-=+?");
  const bool has_two_operands = part.operation.starts_with('/') || part.operation == ":";
  part.operands.push_back(text_until(has_two_operands ? part.operation.substr(0, 1) + "}" : "}", is_text));
  if (has_two_operands && peek() != '}') {
    advance();
    part.operands.push_back(text_until("}", false));
  }
  advance();
  if (part.text.empty() || (part.operation.empty() && !part.operands.front().parts.empty())) {
    part.kind = PartKind::placeholder;
  }
  return part;
}

WordPart Parser::substitution(WordPart::Kind kind, bool quoted) {
  const int line = m_line;
  WordPart part{.kind = kind, .quoted = quoted, .body = block()};
  expect(")", "$(", line);
  return part;
}

WordPart Parser::backquoted(bool quoted) {
  const int line = m_line;
  std::string text;
  while (!at_end() && peek() != '`') {
    if (peek() == '\\' && is_one_of(peek(1), quoted ? "$`\\\"" : "$`\\")) {
      advance();
    }
    text += advance();
  }
  if (!accept("`")) {
    reject(tr("a quotation mark is not closed"), line);
  }
  // bash parses this text only when it runs the command.
  auto inner = Parser(text, line, m_depth + 1).script();
  if (!inner) {
    return {PartKind::placeholder, quoted};
  }
  return {.kind = PartKind::command, .quoted = quoted, .body = std::move(inner->commands)};
}

// "((" starts arithmetic only if the two parentheses also close together. Otherwise it starts two subshells.
bool Parser::at_arithmetic() const {
  if (!rest().starts_with("((")) {
    return false;
  }
  constexpr std::size_t k_longest_look_ahead = 2000;
  int depth = 0;
  for (std::size_t at = 2; at < std::min(rest().size(), k_longest_look_ahead); ++at) {
    depth += static_cast<int>(peek(at) == '(') - static_cast<int>(peek(at) == ')');
    if (depth < 0) {
      return peek(at + 1) == ')';
    }
  }
  return true;
}

Word Parser::arithmetic() {
  advance(2);
  Word expression = text_until(")", false);
  if (!accept("))")) {
    reject_next();
  }
  return expression;
}

}  // namespace gpuready::formats::shell
