#pragma once

// A shell's words can contain commands, and what a character means depends on the command around it. So there
// is no separate tokenizer: one recursive parser reads characters. commands.cpp and words.cpp define it.

#include "formats/shell/syntax.h"

namespace gpuready::formats::shell {

class Parser {
public:
  Parser(std::string_view text, int first_line, int depth)
      : m_text(text), m_line(first_line), m_depth(depth) {}

  tl::expected<Script, SyntaxError> script();

private:
  struct PendingDocument {
    std::string delimiter;
    bool is_quoted = false;
    bool strips_tabs = false;
    std::shared_ptr<HereDocument> document;
  };

  // Counts one level of nesting while it lives.
  class Level {
  public:
    explicit Level(Parser& parser);
    ~Level() { --m_parser.m_depth; }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;

  private:
    Parser& m_parser;
  };

  // After an error the input looks exhausted, so that every loop ends.
  bool at_end() const { return m_error || m_at >= m_text.size(); }
  std::string_view rest() const { return at_end() ? std::string_view() : m_text.substr(m_at); }
  char peek(std::size_t ahead = 0) const { return ahead < rest().size() ? rest()[ahead] : '\0'; }
  std::string_view advance(std::size_t count = 1);
  bool accept(std::string_view text);
  void reject(std::string message, int line);
  void reject_next();

  // commands.cpp
  void skip_blanks();
  void skip_line_breaks();
  std::string_view next_bare_word() const;
  bool accept_keyword(std::string_view keyword);
  void expect(std::string_view closer, std::string_view opener, int line);
  bool at_block_end() const;
  Block block();
  Block required_block();
  Command chain();
  Command pipeline();
  Command command();
  bool compound(Command& command);
  void choice(Command& command);
  void selection(Command& command);
  void for_loop(Command& command);
  void while_loop(Command& command, std::string_view keyword);
  void loop_body(Command& command, std::string_view keyword);
  void function_body(Command& command);
  void test(Command& command);
  void simple(Command& command);
  std::optional<Assignment> assignment();
  bool redirection(Command& command);
  void read_documents();

  // words.cpp
  std::size_t placeholder_length() const;
  bool at_word() const;
  Word word();
  Word pattern_word();
  Word text_until(std::string_view closers, bool quoted);
  bool quoting_or_expansion(Word& word, bool quoted);
  void double_quoted(Word& word, char closer);
  void single_quoted(Word& word);
  void escaped_string(Word& word);
  void dollar(Word& word, bool quoted);
  WordPart braced_parameter(bool quoted);
  WordPart substitution(WordPart::Kind kind, bool quoted);
  WordPart backquoted(bool quoted);
  bool at_arithmetic() const;
  Word arithmetic();

  std::string_view m_text;
  std::size_t m_at = 0;
  std::size_t m_valid_bytes = 0;
  int m_line;
  int m_depth;
  int m_commands = 0;
  Script m_script;
  std::vector<PendingDocument> m_pending;
  std::optional<SyntaxError> m_error;
};

void add_literal(Word& word, std::string_view text, bool quoted);

}  // namespace gpuready::formats::shell
