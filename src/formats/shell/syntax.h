#pragma once

// The syntax tree of a bash script.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "util/result.h"

namespace gpuready::formats::shell {

struct Command;
struct Word;
using Block = std::vector<Command>;

struct WordPart {
  enum class Kind {
    literal,
    parameter,    // $name or ${...}
    command,      // $(...) or backquotes
    process,      // <(...)
    arithmetic,   // $((...)); the expression is the only operand
    placeholder,  // <your account>, which the script's reader is meant to replace
  };

  Kind kind = Kind::literal;
  bool quoted = false;
  std::string text;  // the literal text, or the parameter's name
  // For a parameter: "#" or "!" before the name, and an operator such as ":-" or "%%" after it.
  std::string prefix;
  std::string operation;
  std::vector<Word> subscript;  // none or one
  std::vector<Word> operands;
  Block body;
};

struct Word {
  std::vector<WordPart> parts;

  // The text, if nothing in the word is quoted or expanded. Otherwise empty.
  std::string_view bare_text() const;
};

struct Assignment {
  std::string name;
  std::optional<Word> subscript;
  bool appends = false;
  bool is_array = false;
  std::vector<Word> values;  // one, unless it is an array
};

struct HereDocument {
  Word text;
  int line = 0;  // of its first line
};

struct Redirection {
  std::string operation;  // such as ">>" or "<<"
  std::optional<int> descriptor;
  Word target;
  // Shared with the parser, which fills it at the end of the command's line.
  std::shared_ptr<HereDocument> document;
};

// Kind          Its members
// simple        `assignments`, `words`, and for export and its kin `declarations`
// pipeline      One block of stages
// chain         One block; each command but the first has a `condition`
// group         One block, as in { ... }
// subshell      One block
// choice        Blocks: a condition and a body for `if` and each `elif`, and then the `else`, if any
// selection     One word, and a block for each list of `patterns`
// for_each      `name`, `words` and one block
// for_counter   Three words, which are arithmetic, and one block
// while_loop    Two blocks: the condition and the body. `until` has a negated group as its condition.
// function      `name` and one block
// arithmetic    One word
// test          The words between [[ and ]]
struct Command {
  enum class Kind {
    simple,
    pipeline,
    chain,
    group,
    subshell,
    choice,
    selection,
    for_each,
    for_counter,
    while_loop,
    function,
    arithmetic,
    test,
  };
  enum class Condition { always, after_success, after_failure };

  Kind kind = Kind::simple;
  int line = 1;
  int last_line = 1;
  Condition condition = Condition::always;
  bool negated = false;
  bool in_background = false;
  bool ends_in_escaped_space = false;  // A space follows the backslash that was meant to continue the line.
  std::string name;
  std::vector<Assignment> assignments;
  std::vector<Word> words;
  std::vector<Assignment> declarations;
  std::vector<Redirection> redirections;
  std::vector<Block> blocks;
  std::vector<std::vector<Word>> patterns;
};

struct SyntaxError {
  std::string message;
  int line = 1;
  std::size_t valid_bytes = 0;  // of the whole lines that bash runs before it meets the error
  bool is_past_limit = false;   // The script may be valid, but is too large or too deeply nested.
};

struct Script {
  Block commands;
  // The lines that hold only a comment. A # line in a string or a here-document is none.
  std::vector<int> comment_lines;
  // bash accepts a here-document without its closing word, which then swallows the rest of the script.
  std::optional<int> unclosed_document_line;
};

constexpr std::size_t k_most_script_bytes = 1 << 20;
constexpr int k_most_nesting = 100;

// Lines must end in LF.
tl::expected<Script, SyntaxError> parse_script(std::string_view text);

}  // namespace gpuready::formats::shell
