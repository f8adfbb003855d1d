#pragma once

// Reads a command line as its program would, from the program's table of options.

#include "jobs/evaluator/state.h"
#include "jobs/knowledge.h"

namespace gpuready::jobs {

// Kind        Examples
// count       8
// range       2, 1:4
// processes   8, auto
// port        29500
// nodes       2, 2-4
// time        30, 2:00:00, 1-12
// memory      64G
// gpus        4, a100:4
// resources   gpu:4,tmp:10G
// array       0-9%2
GPUREADY_ENUM(ValueKind, text, count, range, processes, port, nodes, time, memory, gpus, resources, array,
              choice)

struct Option {
  std::string name;   // the first one in the table
  std::string typed;  // with its dashes
  Value value;
  Location location;
  ValueKind kind = ValueKind::text;

  // As in "--nodes=2".
  std::string text() const;
};

struct OptionProblem {
  enum class Kind {
    unknown,
    misspelt,
    missing_value,
    empty_value,
    unwanted_value,
    invalid_value,
    stray_word
  };

  Kind kind = Kind::unknown;
  Option option;
  std::string hint;  // what was probably meant, or an example of a value
};

struct Options {
  std::vector<Option> given;
  std::vector<OptionProblem> problems;
  Values rest;  // from the first word that is no option
  // If false, an option that is not listed may still have been given or meant.
  bool is_complete = true;
  // Tags for variables among srun's options that nothing sets, and that were taken to be empty.
  Value assumptions;

  // The last one, since that wins.
  const Option* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  // Adds options that take precedence.
  void extend(const Options& later);
};

Options parse_options(const Values& words, const Location& location, const Program& program,
                      const Knowledge& knowledge);

// The --name value pairs of a training script. Names have "_" for "-", and a flag's value is empty.
Options parse_script_arguments(const Values& words, const Location& location);

// Text such as <account>, {nodes} or XXX, which the reader or a tool is meant to replace.
bool is_placeholder(std::string_view text);

}  // namespace gpuready::jobs
