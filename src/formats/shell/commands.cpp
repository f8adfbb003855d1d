#include <array>

#include "formats/shell/parser.h"
#include "util/ranges.h"

namespace gpuready::formats::shell {
namespace {

using Kind = Command::Kind;

constexpr int k_most_commands = 50000;

constexpr std::array<std::string_view, 8> k_closing_keywords{"then", "elif", "else", "fi",
                                                             "do",   "done", "esac", "}"};
constexpr std::array<std::string_view, 5> k_declaring_commands{"export", "local", "declare", "typeset",
                                                               "readonly"};
// Longest first.
constexpr std::array<std::string_view, 12> k_redirections{"<<<", "<<-", "&>>", "<<", ">>", "&>",
                                                          "<&",  ">&",  "<>",  ">|", "<",  ">"};

// `commands` as one command of this kind, unless there is only one.
Command combined(Kind kind, Block commands) {
  if (commands.size() == 1) {
    return std::move(commands.front());
  }
  Command result{kind, commands.front().line, commands.back().last_line};
  result.blocks.push_back(std::move(commands));
  return result;
}

}  // namespace

Parser::Level::Level(Parser& parser) : m_parser(parser) {
  if (++parser.m_depth > k_most_nesting && !parser.m_error) {
    parser.m_error = {tr("it is nested more than {limit} levels deep", k_most_nesting), parser.m_line, 0,
                      true};
  }
}

std::string_view Parser::advance(std::size_t count) {
  const std::string_view taken = rest().substr(0, count);
  m_line += static_cast<int>(std::count(taken.begin(), taken.end(), '\n'));
  m_at += taken.size();
  return taken;
}

bool Parser::accept(std::string_view text) {
  return rest().starts_with(text) && !advance(text.size()).empty();
}

void Parser::reject(std::string message, int line) {
  if (!m_error) {
    m_error = {std::move(message), line, m_valid_bytes};
  }
}

void Parser::reject_next() {
  if (at_end() || peek() == '\n') {
    reject(tr("the command is not complete"), m_line);
    return;
  }
  const std::string_view next = next_bare_word();
  reject(tr("`{text}` is not expected here", next.empty() ? rest().substr(0, 1) : next), m_line);
}

void Parser::skip_blanks() {
  while (accept(" ") || accept("\t") || accept("\\\n")) {
  }
  if (peek() == '#') {
    const std::size_t before = m_text.substr(0, m_at).find_last_not_of(" \t");
    if (before == std::string_view::npos || m_text[before] == '\n') {
      m_script.comment_lines.push_back(m_line);
    }
    advance(rest().find('\n'));
  }
}

void Parser::skip_line_breaks() {
  for (skip_blanks(); accept("\n"); skip_blanks()) {
    read_documents();
  }
}

std::string_view Parser::next_bare_word() const {
  constexpr std::size_t k_longest_of_interest = 100;
  const std::string_view start = rest().substr(0, k_longest_of_interest);
  return start.substr(0, std::min(start.find_first_of(" \t\n;&|()<>"), start.find("\\\n")));
}

bool Parser::accept_keyword(std::string_view keyword) {
  return next_bare_word() == keyword && accept(keyword);
}

void Parser::expect(std::string_view closer, std::string_view opener, int line) {
  if (closer == ")" ? accept(closer) : accept_keyword(closer)) {
    return;
  }
  if (at_end()) {
    reject(tr("`{opener}` has no `{closer}`", opener, closer), line);
  }
  reject_next();
}

bool Parser::at_block_end() const {
  return at_end() || peek() == ')' || rest().starts_with(";;") || rest().starts_with(";&") ||
         has(k_closing_keywords, next_bare_word());
}

Block Parser::block() {
  const Level level(*this);
  Block commands;
  for (skip_line_breaks(); !at_block_end(); skip_line_breaks()) {
    const std::size_t line_start = m_text.substr(0, m_at).find_last_not_of(" \t") + 1;
    if (m_depth == 1 && (line_start == 0 || m_text[line_start - 1] == '\n')) {
      m_valid_bytes = line_start;
    }
    commands.push_back(chain());
    if (accept("&")) {
      commands.back().in_background = true;
    } else if (!at_block_end() && peek() != '\n' && !accept(";")) {
      reject_next();
    }
  }
  return commands;
}

Block Parser::required_block() {
  Block commands = block();
  if (commands.empty() && !at_end()) {
    reject_next();
  }
  return commands;
}

Command Parser::chain() {
  Block commands;
  commands.push_back(pipeline());
  while (rest().starts_with("&&") || rest().starts_with("||")) {
    const bool needs_success = advance(2) == "&&";
    skip_line_breaks();
    commands.push_back(pipeline());
    commands.back().condition =
        needs_success ? Command::Condition::after_success : Command::Condition::after_failure;
  }
  return combined(Kind::chain, std::move(commands));
}

Command Parser::pipeline() {
  bool negated = false;
  while (next_bare_word() == "!" || next_bare_word() == "time") {
    negated = negated != (advance(next_bare_word().size()) == "!");
    skip_blanks();
    if (accept_keyword("-p")) {
      skip_blanks();
    }
    if (at_end() || peek() == '\n') {
      return {Kind::simple, m_line, m_line};
    }
  }
  Block stages;
  stages.push_back(command());
  while (!rest().starts_with("||") && (accept("|&") || accept("|"))) {
    skip_line_breaks();
    stages.push_back(command());
  }
  Command result = combined(Kind::pipeline, std::move(stages));
  result.negated = negated;
  return result;
}

Command Parser::command() {
  const Level level(*this);
  Command result{Kind::simple, m_line};
  if (++m_commands > k_most_commands && !m_error) {
    m_error = {tr("it has more than {limit} commands", k_most_commands), m_line, 0, true};
  }
  if (at_block_end()) {
    reject_next();
  } else if (compound(result)) {
    for (skip_blanks(); redirection(result); skip_blanks()) {
    }
  } else {
    simple(result);
  }
  result.last_line = m_line;
  return result;
}

bool Parser::compound(Command& command) {
  if (at_arithmetic()) {
    command.kind = Kind::arithmetic;
    command.words.push_back(arithmetic());
  } else if (accept("(")) {
    command.kind = Kind::subshell;
    command.blocks.push_back(required_block());
    expect(")", "(", command.line);
  } else if (accept_keyword("{")) {
    command.kind = Kind::group;
    command.blocks.push_back(required_block());
    expect("}", "{", command.line);
  } else if (accept_keyword("if")) {
    choice(command);
  } else if (accept_keyword("case")) {
    selection(command);
  } else if (accept_keyword("for") || accept_keyword("select")) {
    for_loop(command);
  } else if (next_bare_word() == "while" || next_bare_word() == "until") {
    while_loop(command, advance(next_bare_word().size()));
  } else if (accept_keyword("[[")) {
    test(command);
  } else if (accept_keyword("function")) {
    skip_blanks();
    command.name = advance(next_bare_word().size());
    function_body(command);
  } else {
    return false;
  }
  return true;
}

void Parser::choice(Command& command) {
  command.kind = Kind::choice;
  do {
    command.blocks.push_back(required_block());
    expect("then", "if", command.line);
    command.blocks.push_back(required_block());
  } while (accept_keyword("elif"));
  if (accept_keyword("else")) {
    command.blocks.push_back(required_block());
  }
  expect("fi", "if", command.line);
}

void Parser::selection(Command& command) {
  command.kind = Kind::selection;
  skip_blanks();
  command.words.push_back(word());
  skip_line_breaks();
  expect("in", "case", command.line);
  for (skip_line_breaks(); !at_end() && next_bare_word() != "esac"; skip_line_breaks()) {
    accept("(");
    std::vector<Word>& patterns = command.patterns.emplace_back();
    do {
      skip_blanks();
      patterns.push_back(word());
      skip_blanks();
    } while (accept("|"));
    expect(")", "case", command.line);
    command.blocks.push_back(block());
    if (!accept(";;&") && !accept(";;") && !accept(";&")) {
      break;
    }
  }
  expect("esac", "case", command.line);
}

void Parser::for_loop(Command& command) {
  skip_blanks();
  if (accept("((")) {
    command.kind = Kind::for_counter;
    for (const std::string_view closer : {";", ";", "))"}) {
      command.words.push_back(text_until(closer.substr(0, 1), false));
      if (!accept(closer)) {
        reject_next();
      }
    }
  } else {
    command.kind = Kind::for_each;
    command.name = word().bare_text();
    skip_line_breaks();
    if (accept_keyword("in")) {
      for (skip_blanks(); at_word(); skip_blanks()) {
        command.words.push_back(word());
      }
    } else {
      command.words.push_back({{{WordPart::Kind::parameter, true, "@"}}});
    }
  }
  skip_blanks();
  accept(";");
  loop_body(command, "for");
}

void Parser::while_loop(Command& command, std::string_view keyword) {
  command.kind = Kind::while_loop;
  Command condition{Kind::group, m_line};
  condition.negated = keyword == "until";
  condition.blocks.push_back(required_block());
  command.blocks.emplace_back().push_back(std::move(condition));
  loop_body(command, keyword);
}

void Parser::loop_body(Command& command, std::string_view keyword) {
  skip_line_breaks();
  const bool has_braces = accept_keyword("{");
  if (!has_braces) {
    expect("do", keyword, command.line);
  }
  command.blocks.push_back(required_block());
  expect(has_braces ? "}" : "done", keyword, command.line);
}

void Parser::function_body(Command& command) {
  command.kind = Kind::function;
  skip_blanks();
  if (accept("(")) {
    skip_blanks();
    expect(")", "(", m_line);
  }
  skip_line_breaks();
  command.blocks.emplace_back().push_back(this->command());
}

void Parser::test(Command& command) {
  command.kind = Kind::test;
  for (skip_line_breaks(); !at_end() && next_bare_word() != "]]"; skip_line_breaks()) {
    if (!command.words.empty() && command.words.back().bare_text() == "=~") {
      command.words.push_back(pattern_word());
    } else if (at_word()) {
      command.words.push_back(word());
    } else if (peek() == ';') {
      reject_next();
    } else {
      const bool is_double = rest().starts_with("&&") || rest().starts_with("||");
      add_literal(command.words.emplace_back(), advance(is_double ? 2 : 1), false);
    }
  }
  expect("]]", "[[", command.line);
}

void Parser::simple(Command& command) {
  const std::size_t start = m_at;
  for (; !at_end(); skip_blanks()) {
    if (redirection(command)) {
      continue;
    }
    const bool declares =
        !command.words.empty() && has(k_declaring_commands, command.words.front().bare_text());
    if (auto assigned = command.words.empty() || declares ? assignment() : std::nullopt) {
      (declares ? command.declarations : command.assignments).push_back(std::move(*assigned));
    } else if (at_word()) {
      command.words.push_back(word());
      command.ends_in_escaped_space = m_text.substr(0, m_at).ends_with("\\ ");
    } else if (peek() == '(' && command.words.size() == 1 && command.assignments.empty()) {
      command.name = command.words.front().bare_text();
      command.words.clear();
      function_body(command);
      return;
    } else {
      break;
    }
  }
  if (m_at == start) {
    reject_next();
  }
}

std::optional<Assignment> Parser::assignment() {
  std::size_t length = 0;
  while (is_alphanumeric(peek(length)) || peek(length) == '_') {
    ++length;
  }
  Assignment result{std::string(rest().substr(0, length))};
  const std::string_view after = rest().substr(length, 200);
  const std::string_view start = after.substr(0, after.find_first_of("=\n;"));
  const bool has_subscript = start.starts_with('[') && (start.ends_with(']') || start.ends_with("]+"));
  if (!is_variable_name(result.name) || peek(length + start.size()) != '=' ||
      !(start.empty() || start == "+" || has_subscript)) {
    return std::nullopt;
  }
  advance(length);
  if (accept("[")) {
    result.subscript = text_until("]", false);
    accept("]");
  }
  result.appends = accept("+");
  accept("=");
  const int line = m_line;
  result.is_array = accept("(");
  if (!result.is_array) {
    result.values.push_back(at_word() || peek() == '#' ? word() : Word());
    return result;
  }
  for (skip_line_breaks(); at_word(); skip_line_breaks()) {
    result.values.push_back(word());
  }
  expect(")", "(", line);
  return result;
}

bool Parser::redirection(Command& command) {
  const std::string_view digits = leading_digits(rest().substr(0, 3));
  const std::string_view after = rest().substr(digits.size());
  const auto* operation =
      first(k_redirections, [&](std::string_view each) { return after.starts_with(each); });
  if (operation == nullptr || after.starts_with("<(") || after.starts_with(">(") ||
      placeholder_length() > 0) {
    return false;
  }
  Redirection result{std::string(*operation)};
  if (!digits.empty()) {
    result.descriptor = static_cast<int>(*parse_integer(digits));
  }
  advance(digits.size() + operation->size());
  skip_blanks();
  const std::size_t start = m_at;
  result.target = word();
  if (*operation == "<<" || *operation == "<<-") {
    std::string delimiter(m_text.substr(start, m_at - start));
    const bool is_quoted = std::erase_if(delimiter, [](char c) { return contains("'\"\\", {&c, 1}); }) > 0;
    result.document = std::make_shared<HereDocument>();
    m_pending.push_back({delimiter, is_quoted, *operation == "<<-", result.document});
  }
  command.redirections.push_back(std::move(result));
  return true;
}

void Parser::read_documents() {
  for (const PendingDocument& pending : std::exchange(m_pending, {})) {
    pending.document->line = m_line;
    std::string body;
    bool is_closed = false;
    while (!at_end() && !is_closed) {
      std::string_view line = advance(rest().find('\n'));
      accept("\n");
      while (pending.strips_tabs && consume_prefix(line, "\t")) {
      }
      is_closed = line == pending.delimiter;
      if (!is_closed) {
        body.append(line).push_back('\n');
      }
    }
    if (!is_closed) {
      m_script.unclosed_document_line = pending.document->line - 1;
    }
    if (pending.is_quoted) {
      add_literal(pending.document->text, body, true);
      continue;
    }
    Parser inner(body, pending.document->line, m_depth + 1);
    inner.double_quoted(pending.document->text, '\0');
    // bash parses the expansions only when it runs the command.
    if (inner.m_error) {
      pending.document->text = {{{WordPart::Kind::placeholder}}};
    }
  }
}

tl::expected<Script, SyntaxError> Parser::script() {
  m_script.commands = block();
  if (!at_end()) {
    reject_next();
  }
  if (m_error) {
    return tl::make_unexpected(*m_error);
  }
  return std::move(m_script);
}

tl::expected<Script, SyntaxError> parse_script(std::string_view text) {
  if (text.size() > k_most_script_bytes) {
    return tl::make_unexpected(
        SyntaxError{tr("it is larger than {limit}", format_bytes(k_most_script_bytes)), 1, 0, true});
  }
  return Parser(text, 1, 0).script();
}

}  // namespace gpuready::formats::shell
