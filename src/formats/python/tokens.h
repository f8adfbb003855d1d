#pragma once

#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpuready::formats {

// 1 for an opening bracket, -1 for a closing one, and otherwise 0.
constexpr int bracket_depth_change(char c) {
  return static_cast<int>(c == '(' || c == '[' || c == '{') -
         static_cast<int>(c == ')' || c == ']' || c == '}');
}

// The position of the first `quotes` from `start` on that no backslash escapes, or the size of the text.
std::size_t find_closing_quotes(std::string_view text, std::size_t start, std::string_view quotes);

struct PythonToken {
  enum class Kind : char { name, number, string, symbol };

  std::string_view text;  // for a string, the raw text between its quotes
  int line = 0;
  Kind kind = Kind::symbol;
  // A string's prefixes r and f.
  bool is_raw = false;
  bool is_formatted = false;

  // Whether this is the given name, keyword or operator. A string never is.
  // It is called for nearly every token, and inlining turns the comparison with a literal into a few
  // instructions.
  [[gnu::always_inline]] bool is(std::string_view word) const {
    return text.size() == word.size() && kind != Kind::string &&
           std::memcmp(text.data(), word.data(), word.size()) == 0;
  }
  bool is_name() const { return kind == Kind::name; }
  bool is_string() const { return kind == Kind::string; }
  int depth_change() const { return kind == Kind::symbol ? bracket_depth_change(text.front()) : 0; }
};

using PythonTokens = std::span<const PythonToken>;

// The tokens of the name, such as a.b.c, with which `tokens` start. Empty if they do not start with a name.
PythonTokens leading_dotted_name(PythonTokens tokens);
// The position of the first `word` outside brackets, or the number of tokens.
std::size_t find_outside_brackets(PythonTokens tokens, std::string_view word);
std::string join_tokens(PythonTokens tokens);

// A simple statement, or the header of a compound one up to and including its colon.
struct PythonStatement {
  PythonTokens tokens;  // never empty
  int depth = 0;        // how many blocks enclose it
  int parent = -1;
  int block_end = 0;
  // For a def whose body was skipped, the length of its text from `def` or `async` to the end of the body.
  int definition_size = 0;

  [[gnu::always_inline]] bool starts_with(std::string_view word) const { return tokens.front().is(word); }
};

constexpr std::size_t k_largest_python_source = 16U << 20;

// Most of a file is the bodies of functions, which importing it does not run. Skipping them saves time.
enum class FunctionBodies { read, skipped, outermost_read };

// Python source split into statements, without comments. The text must outlive it. Invalid Python is
// accepted, and gives statements that no pattern matches. Text over the limits gives no statements.
class PythonSource {
public:
  explicit PythonSource(std::string_view text, FunctionBodies bodies = FunctionBodies::read);
  PythonSource(const PythonSource&) = delete;

  PythonTokens tokens() const { return m_tokens; }
  const std::vector<PythonStatement>& statements() const { return m_statements; }
  // The index of the first statement after the block that statement `index` opens.
  std::size_t block_end(std::size_t index) const { return m_statements[index].block_end; }
  // The statement that opens the block around statement `index`.
  std::optional<std::size_t> parent(std::size_t index) const;
  // The text after the keyword of each `global` statement in the skipped bodies.
  const std::vector<std::string_view>& skipped_globals() const { return m_skipped_globals; }
  // Says which limit the text exceeds.
  const std::optional<std::string>& problem() const { return m_problem; }

private:
  void link_blocks();

  std::vector<PythonToken> m_tokens;
  std::vector<PythonStatement> m_statements;
  std::vector<std::string_view> m_skipped_globals;
  std::optional<std::string> m_problem;
};

}  // namespace gpuready::formats
