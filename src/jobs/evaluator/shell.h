#pragma once

// Follows a script as bash would run it, without running anything. Where a condition is unknown, both
// branches run, and a variable on which they disagree becomes unknown. Programs and files are left to a
// World. control_flow.cpp, expansion.cpp, builtins.cpp, conditions.cpp and slips.cpp define Shell.

#include <functional>
#include <set>

#include "jobs/evaluator/state.h"

namespace gpuready::jobs {

struct Outcome {
  // A program is `presumed` to succeed: what follows && runs, but `if` and || do not rely on it.
  enum class Status { success, failure, presumed, unknown };

  Status status = Status::success;
  Value basis;  // the values that decided the status

  static Outcome of(std::optional<bool> truth, Value basis = "");
  std::optional<bool> truth() const;
};

struct Input {
  Value text;
  Source source;
};

struct Invocation {
  Values words;  // The first is not dropped; others may be.
  Location location;
  std::optional<Input> input;
  bool in_background = false;
  bool is_conditional = false;  // It may not run at all.
};

struct ScriptFile {
  std::string path;
  Input content;
  Value tags;  // for what it sets, if the file was only guessed
  // The text is without these.
  bool has_windows_lines = false;
  bool has_byte_order_mark = false;
};

// Something doubtful that the shell met.
struct Incident {
  enum class Kind {
    syntax_error,        // `text` is the reason
    unclosed_document,   //
    lost_arguments,      // A command starts with the option `text`.
    escaped_space,       // A line ends in a backslash and a space.
    spaced_assignment,   // NAME = value; `text` is the name
    spaced_value,        // NAME= value; `text` is the name
    dollar_assignment,   // $NAME=value; `text` is the name
    unexported_command,  // The command is in the variable `text`, which this shell did not get.
    first_element,       // The array of arguments `text` is used without [@].
    unquoted_value,      // NAME=--a 1; `text` is the name
    wide_space,          // A word holds a space that is not ASCII's.
    windows_lines,       // The file `text` is sourced or run, and has CRLF.
    unspaced_test,       // [$a -gt 1]
    unsourced_file,      // The file `text` is run, and works only if it is sourced.
    missing_launch,      // accelerate train.py
    unsplit_list,        // The array `text` has all hosts in one element, and a later element is read.
    copy_path,           // The file `text` is looked for beside the scheduler's copy of the script.
    lost_over_ssh,       // A remote shell reads the variable `text`, which only the local one has.
    inactive_over_ssh,   // A remote shell starts Python without the environment that the line `text` chose.
    unread_file,         // `text` is the file
  };

  Kind kind = Kind::syntax_error;
  Location location;
  std::string text;
  bool is_conditional = false;
};

// What all shells of one job have met and spent.
struct ShellLog {
  std::vector<Incident> incidents;
  std::set<std::string> read_names;
  std::map<std::string, Location> assigned_names;
  // The first use, without a default, of each variable that nothing had set; and the names that are tested.
  std::map<std::string, Location> missing_names;
  std::set<std::string> optional_names;
  std::set<std::string> exported_names;
  std::int64_t work_left = 2'000'000;
  int depth = 0;
  // While a loop's body runs only to find which variables it changes, nothing should be recorded.
  int rehearsals = 0;
  // The running loops in which one round stands for an unknown number of them.
  int open_loops = 0;

  bool is_exhausted() const { return work_left <= 0; }
};

class World {
public:
  virtual ~World() = default;
  // Runs what is neither a function nor a builtin, and appends what it prints to `output`. Only commands such
  // as `conda activate`, which are shell functions in reality, may change `state`.
  virtual Outcome run(const Invocation& invocation, State& state, Value& output) = 0;
  // The file for `source`, or nothing if there is nothing to read. Updates `state` in that case.
  virtual std::optional<ScriptFile> file_to_source(const Value& path, const Location& location,
                                                   State& state) = 0;
  // Unknown if the file cannot be read.
  virtual Input read(const Value& path, const State& state) = 0;
  virtual void write(const Value& path, Input content, const State& state) = 0;
};

class Shell {
public:
  Shell(State state, World& world, ShellLog& log) : m_state(std::move(state)), m_world(world), m_log(log) {}

  // `caller` is the command that started this shell.
  Outcome run_script(const Input& script, const Invocation& caller = {});

  const State& state() const { return m_state; }
  const Value& output() const { return m_output; }

private:
  using Block = formats::shell::Block;
  using Command = formats::shell::Command;
  using Word = formats::shell::Word;
  using WordPart = formats::shell::WordPart;
  enum class OnSyntaxError { report, give_up };
  using Action = std::function<Outcome()>;
  using SavedVariables = std::map<std::string, std::optional<Variable>>;

  // control_flow.cpp
  Location here() const { return m_source.locate(m_line); }
  void note(Incident::Kind kind, std::string text);
  Outcome run_text(const Input& script, OnSyntaxError on_error = OnSyntaxError::report);
  Outcome run_block(const Block& block);
  Outcome run_command(const Command& command);
  Outcome run_unredirected(const Command& command);
  Outcome in_subshell(const Action& action);
  Value captured(const Action& action);
  Outcome branch(const Outcome& condition, const Action& if_true, const Action& if_false);
  Outcome branch_by_default(const std::string& name, const Action& chosen, const Action& other);
  Outcome run_pipeline(const Block& stages);
  Outcome run_chain(const Block& commands);
  Outcome run_choice(const Command& command, std::size_t from);
  Outcome run_selection(const Command& command, const Value& subject, std::size_t from);
  Outcome run_loop(const Action& advance, const Action& body);
  Outcome run_for_each(const Command& command);
  Outcome run_for_counter(const Command& command);
  Outcome run_simple(const Command& command);
  Outcome dispatch(Values words);
  Outcome call(const Function& function, const Values& words);

  // slips.cpp
  void note_slips(const Command& command, const Values& words);
  void note_tested(const Word& word);
  void note_use(const std::string& name);

  // expansion.cpp
  Values expand_words(const std::vector<Word>& words);
  void expand_fields(const Word& word, Values& fields);
  Value expand_text(const Word& word);
  Value expand_pattern(const Word& word);
  Values expand_part(const WordPart& part);
  Values expand_parameter(const WordPart& part);
  Variable look_up(const std::string& name);
  Variable select_elements(const WordPart& part);
  Values choose_default(const WordPart& part, const Variable& variable);
  Values slice(const WordPart& part, const Variable& variable);
  Value calculate(const Value& expression);
  void assign(const formats::shell::Assignment& assignment);
  void set_variable(const std::string& name, Values elements, bool has_open_length = false);
  void restore(const SavedVariables& saved);
  void save(const std::string& name, SavedVariables& saved) const;

  // builtins.cpp
  std::optional<Outcome> run_builtin(const std::string& name, const Values& arguments);
  Outcome declare(const Values& words, const std::vector<formats::shell::Assignment>& declarations);
  Outcome set_options(const Values& arguments);
  Outcome shift(const Values& arguments);
  Outcome change_folder(const Values& arguments);
  Outcome source(const Values& arguments);
  Outcome evaluate(const Values& arguments);
  Outcome read_line(const Values& arguments);
  Outcome read_lines(const Values& arguments);

  State m_state;
  World& m_world;
  ShellLog& m_log;
  std::shared_ptr<const formats::shell::Script> m_script;
  Source m_source;
  int m_line = 1;
  std::optional<Input> m_input;
  Value m_output;
  bool m_in_background = false;
  bool m_is_conditional = false;
  Value m_branch_tags;                   // for what is assigned in a branch that a default chose
  std::vector<SavedVariables> m_locals;  // for each running function
};

// The words that a program really gets.
Values without_dropped(const Values& words);
// A list of words in which an open one may stand for several.
Variable word_list(Values words);
// The result of `test` and [[ ]]. In [[ ]], the right side of = is a pattern.
enum class TestSyntax { command, keyword };
Outcome evaluate_test(const Values& words, TestSyntax syntax);

// Sets a variable until the end of the scope.
template <typename T>
class Override {
public:
  Override(T& variable, T value) : m_variable(variable), m_saved(std::exchange(variable, std::move(value))) {}
  ~Override() { m_variable = std::move(m_saved); }
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

private:
  T& m_variable;
  T m_saved;
};

}  // namespace gpuready::jobs
