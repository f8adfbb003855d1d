#include "../targets.h"
#include "formats/python/expressions.h"
#include "formats/python/guards.h"
#include "formats/python/imports.h"
#include "formats/python/notebook.h"
#include "formats/python/outline.h"
#include "formats/python/regex.h"
#include "formats/python/scope.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

void try_line_endings(const formats::PythonSource& source, std::string_view text) {
  const std::string converted = replace_all(text, "\n", "\r\n");
  const formats::PythonSource other(converted);
  const auto same = [](const formats::PythonStatement& a, const formats::PythonStatement& b) {
    return a.depth == b.depth && a.tokens.size() == b.tokens.size() &&
           a.tokens.back().line == b.tokens.back().line;
  };
  insist(std::equal(source.statements().begin(), source.statements().end(), other.statements().begin(),
                    other.statements().end(), same),
         "Windows line endings change nothing");
}

void try_statements(const formats::PythonSource& source) {
  const auto& statements = source.statements();
  std::size_t tokens = 0;
  for (std::size_t index = 0; index < statements.size(); ++index) {
    const formats::PythonStatement& statement = statements[index];
    insist(!statement.tokens.empty() && statement.tokens.data() == source.tokens().data() + tokens,
           "the statements divide the tokens among them");
    tokens += statement.tokens.size();
    const std::size_t end = source.block_end(index);
    insist(end > index && (end == statements.size() || statements.at(end).depth <= statement.depth),
           "a block ends where the indentation does");
    const auto parent = source.parent(index);
    insist(!parent || (*parent < index && source.block_end(*parent) >= end),
           "a block lies inside its parent");
    for (const formats::PythonImport& import : formats::parse_import(statement, "package.inner")) {
      insist(!import.target().empty(), "an import names something");
    }
    if (!formats::defined_name(statement).empty()) {
      formats::read_scope(source, index, "package", formats::ScopeDetail::with_signatures);
    }
  }
  insist(tokens == source.tokens().size(), "every token is in a statement");
}

void try_expressions(const formats::PythonSource& source) {
  formats::PythonExpressions expressions;
  for (const formats::PythonStatement& statement : source.statements()) {
    const formats::PythonExpression& root = expressions.parse(statement.tokens);
    insist(root.next == nullptr, "an expression is one tree");
    if (root.kind == formats::PythonExpression::Kind::binary) {
      insist(root.child != nullptr && root.child->next != nullptr && root.second().next == nullptr,
             "a binary operator has two operands");
    }
  }
}

void try_skipped_bodies(std::string_view text) {
  const formats::PythonSource source(text, formats::FunctionBodies::skipped);
  for (const formats::PythonStatement& statement : source.statements()) {
    insist(statement.definition_size >= 0 &&
               statement.tokens.front().text.begin() + statement.definition_size <= text.end(),
           "a skipped function is in the text");
  }
}

void try_regex(std::string_view bytes) {
  const auto [pattern, text] = split_once(bytes, "\n");
  const auto match = formats::match_regex(pattern, text, formats::RegexPlace::whole_text);
  insist(!match || match->groups.empty() || match->groups.front() == text, "a full match is the whole text");
}

}  // namespace

void fuzz_python_source(std::string_view bytes) {
  const formats::PythonSource source(bytes);
  int line = 1;
  for (const formats::PythonToken& token : source.tokens()) {
    insist(token.text.begin() >= bytes.begin() && token.text.end() <= bytes.end(), "a token is in the text");
    insist(std::exchange(line, token.line) <= token.line, "line numbers never fall");
  }
  if (!contains(bytes, "\r")) {
    try_line_endings(source, bytes);
  }
  try_statements(source);
  try_expressions(source);
  try_skipped_bodies(bytes);
  try_regex(bytes);
  for (const formats::PythonOutline::KeywordUse& use : formats::read_outline(bytes).keywords) {
    insist(!use.callee.empty() && !use.keyword.empty(), "a keyword and its callee have names");
  }
  std::ignore = formats::read_notebook(bytes);
  insist(formats::unconditional_statements(source).size() == source.statements().size(),
         "each statement is judged");
  formats::assigned_string(source, "cuda");
  formats::read_scope(source, std::nullopt, "package", formats::ScopeDetail::with_signatures);

  static const Strings guard_words{"version*", "*_version*", "has_*"};
  std::vector<formats::PythonCall> calls = formats::find_keyword_calls(source);
  calls.resize(std::min<std::size_t>(calls.size(), 4));
  for (const formats::PythonCall& call : calls) {
    insist(!call.head().empty() && !call.keywords.empty(), "a call has a name and keywords");
    insist(call.tail().empty() || call.tail().starts_with('.'), "a callee is a dotted name");
    formats::PythonGuards(source, call, guard_words, call.keywords.front()).protect_the_call();
  }
}

}  // namespace gpuready
