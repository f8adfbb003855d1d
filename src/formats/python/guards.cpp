#include "formats/python/guards.h"

#include "formats/python/imports.h"
#include "util/ranges.h"

namespace gpuready::formats {
namespace {

bool has_name(PythonTokens tokens, std::initializer_list<std::string_view> words) {
  return any(tokens, [&](const PythonToken& token) { return token.is_name() && has(words, token.text); });
}

bool is_constant_name(std::string_view name) {
  return name.size() > 1 && all(name, [](char c) { return c < 'a'; });
}

}  // namespace

std::vector<std::size_t> enclosing_functions(const PythonSource& source, std::size_t index) {
  std::vector<std::size_t> functions;
  for (auto parent = source.parent(index); parent; parent = source.parent(*parent)) {
    if (!defined_name(source.statements()[*parent]).empty() &&
        !source.statements()[*parent].starts_with("class")) {
      functions.push_back(*parent);
    }
  }
  return functions;
}

PythonGuards::PythonGuards(const PythonSource& source, const PythonCall& call, const Strings& words,
                           std::string_view keyword)
    : m_source(source),
      m_call(call),
      m_words(words),
      m_keyword(keyword),
      m_functions(enclosing_functions(source, call.statement)) {
  for (const PythonStatement& statement : source.statements()) {
    for (const PythonImport& import : parse_import(statement, "")) {
      m_imported.insert(import.bound_name());
      if (!import.member.empty() && is_constant_name(import.bound_name()) &&
          import.member != "TYPE_CHECKING") {
        m_flags.insert(import.bound_name());
      }
    }
  }
  // A flag may be computed from another, or set inside a guarded block, so this repeats until nothing is new.
  constexpr int k_most_rounds = 6;
  int round = 0;
  do {
    mark_guarded();
  } while (collect_flags() && ++round < k_most_rounds);
}

bool PythonGuards::is_version_test(PythonTokens tokens) const {
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const PythonToken& token = tokens[i];
    const bool is_keyword_argument = i > 0 && i + 1 < tokens.size() && tokens[i + 1].is("=") &&
                                     (tokens[i - 1].is(",") || tokens[i - 1].is("("));
    const bool is_variable = token.is_name() && !is_keyword_argument;
    if ((token.is_string() && token.text == m_keyword) || (is_variable && m_flags.contains(token.text))) {
      return true;
    }
    // hasattr(torch, ...) tests a feature; hasattr(self, ...) does not.
    if ((token.is("hasattr") || token.is("getattr")) && i + 2 < tokens.size() &&
        m_imported.contains(tokens[i + 2].text)) {
      return true;
    }
    const std::string name = is_variable ? lower(token.text) : "";
    // A variable named exactly like the keyword is just its value.
    if (matches_any(m_words, name) ||
        (m_keyword.size() > 4 && name != m_keyword && contains(name, m_keyword))) {
      return true;
    }
  }
  return false;
}

// `a if test else b`, and `test and a`.
bool PythonGuards::has_inline_test(PythonTokens tokens) const {
  return has_name(tokens, {"if", "and", "or"}) && is_version_test(tokens);
}

bool PythonGuards::opens_guarded_block(std::size_t index) const {
  const auto& statements = m_source.statements();
  const PythonStatement& header = statements[index];
  if (header.starts_with("try")) {
    const std::size_t next = m_source.block_end(index);
    return next < statements.size() && statements[next].starts_with("except");
  }
  if (header.starts_with("with")) {
    return has_name(header.tokens, {"suppress", "raises", "assertRaises", "assertRaisesRegex"});
  }
  if (!defined_name(header).empty()) {
    for (; index > 0 && statements[index - 1].starts_with("@"); --index) {
      if (is_version_test(statements[index - 1].tokens)) {
        return true;
      }
    }
    return is_version_test(header.tokens.subspan(1, 1));
  }
  return header.starts_with("except") || (!header.starts_with("for") && is_version_test(header.tokens));
}

void PythonGuards::mark_guarded() {
  const auto& statements = m_source.statements();
  m_guarded.assign(statements.size(), false);
  const auto guard = [&](std::size_t begin, std::size_t end) {
    std::fill_n(m_guarded.begin() + static_cast<std::ptrdiff_t>(begin), end - begin, true);
  };
  for (std::size_t index = 0; index < statements.size(); ++index) {
    const PythonStatement& statement = statements[index];
    const bool asserts = statement.starts_with("assert") && is_version_test(statement.tokens);
    if (m_guarded[index] || !(asserts || (statement.tokens.back().is(":") && opens_guarded_block(index)))) {
      continue;
    }
    std::size_t end = m_source.block_end(index);
    while (end < statements.size() && statements[end].depth == statement.depth &&
           has_name(statements[end].tokens.first(1), {"elif", "else", "except"})) {
      end = m_source.block_end(end);
    }
    guard(index + 1, end);
    // After `if test: return`, the rest of the block is the other branch.
    const bool exits_block =
        defined_name(statement).empty() &&
        any(std::span(statements).subspan(index, end - index), [&](const PythonStatement& inner) {
          return inner.depth == statement.depth + 1 &&
                 has_name(inner.tokens.first(1), {"return", "raise", "continue", "break"});
        });
    if (asserts || (exits_block && (!statement.starts_with("try") || statement.depth > 0))) {
      const auto parent = m_source.parent(index);
      guard(end, parent ? m_source.block_end(*parent) : statements.size());
    }
  }
}

bool PythonGuards::collect_flags() {
  const std::size_t known = m_flags.size();
  for (std::size_t index = 0; index < m_source.statements().size(); ++index) {
    const PythonStatement& statement = m_source.statements()[index];
    const PythonTokens tokens = statement.tokens;
    const std::size_t length = leading_dotted_name(tokens).size();
    const bool assigns = length > 0 && length + 1 < tokens.size() &&
                         (tokens[length].is("=") || tokens[length].is(":")) && !tokens.back().is(":");
    // A local variable of another function is not visible at the call.
    const auto functions =
        assigns && length == 1 ? enclosing_functions(m_source, index) : std::vector<std::size_t>();
    const bool visible = functions.empty() || has(m_functions, functions.front());
    const bool is_boolean =
        tokens.back().is_name() && (tokens.back().text == "True" || tokens.back().text == "False");
    if (assigns && visible && (is_version_test(tokens.subspan(length)) || (m_guarded[index] && is_boolean))) {
      m_flags.emplace(tokens[length - 1].text);
    } else if (statement.starts_with("return") && is_version_test(tokens)) {
      if (const auto owners = enclosing_functions(m_source, index); !owners.empty()) {
        m_flags.emplace(defined_name(m_source.statements()[owners.front()]));
      }
    }
  }
  return m_flags.size() > known;
}

// Whether the callee is imported after a version test, or the enclosing class declares a minimum torch
// version.
bool PythonGuards::is_guarded_indirectly() const {
  const auto& statements = m_source.statements();
  const auto owner = m_functions.empty() ? std::nullopt : m_source.parent(m_functions.back());
  for (std::size_t index = 0; index < statements.size(); ++index) {
    const PythonStatement& statement = statements[index];
    const bool imports_callee = statement.starts_with("from") &&
                                has_name(statement.tokens, {m_call.head()}) && m_call.callee.size() == 1;
    const bool names_torch = any(statement.tokens, [](const PythonToken& token) {
      return token.is_string() && token.text.starts_with("torch");
    });
    const bool states_version = names_torch && is_version_test(statement.tokens.first(1));
    const auto parent = imports_callee || states_version ? m_source.parent(index) : std::nullopt;
    if (parent &&
        (imports_callee ? statements[*parent].starts_with("if") && is_version_test(statements[*parent].tokens)
                        : parent == owner)) {
      return true;
    }
  }
  return false;
}

bool PythonGuards::protect_the_call() const {
  const auto& statements = m_source.statements();
  if (m_guarded[m_call.statement] || is_guarded_indirectly() ||
      has_inline_test(statements[m_call.statement].tokens)) {
    return true;
  }
  // The call is also guarded if this file uses the enclosing function, and every use is guarded.
  return any(m_functions, [&](std::size_t function) {
    bool used = false;
    for (std::size_t index = 0; index < statements.size(); ++index) {
      if (index != function && has_name(statements[index].tokens, {defined_name(statements[function])})) {
        if (!m_guarded[index] && !has_inline_test(statements[index].tokens)) {
          return false;
        }
        used = true;
      }
    }
    return used;
  });
}

}  // namespace gpuready::formats
