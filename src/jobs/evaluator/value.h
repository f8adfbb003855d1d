#pragma once

// A value is shell text in which marks stand for what cannot be known before the job runs. Marks are made of
// bytes that the shell treats as letters, so a value can be split, joined, written to a file, and parsed
// again by `bash -c` or `eval` like any other text.

#include <cstdint>
#include <optional>

#include "util/text.h"

namespace gpuready::jobs {

using Value = std::string;

// A mark is these two bytes around its letter and its label.
constexpr char k_mark_start = '\x01';
constexpr char k_mark_end = '\x02';

// A symbol (lower case) stands for text. A tag (upper case) has no width, and says where the text came from.
enum class Mark : char {
  unknown = 'u',     // any text, possibly empty or of several words
  inherited = 'i',   // the same, from a variable that the script does not set
  word = 'w',        // one unknown word, such as the job's id
  host = 'h',        // a node of the allocation; the label is its index
  own_host = 'o',    // the node on which each task runs
  node_list = 'l',   // Slurm's short form, such as gpu[01-04]
  node_rank = 'n',   // of each task
  task_rank = 't',   // of each task
  local_rank = 'r',  // of each task, on its node
  random = 'x',      // drawn by each task for itself
  per_task = 'p',    // computed from one of the five above

  assumed = 'A',      // a default that the submitter may replace
  early = 'E',        // a task's number, but read in the batch script, where it is 0
  unset = 'U',        // from a variable that is certainly not set
  unexported = 'X',   // from a variable that the parent shell set and did not export
  blank = 'B',        // from a variable that the script sets to nothing
  dropped = 'D',      // a word that the shell drops, because it is empty and not quoted
  home_folder = 'H',  // the folder in which PBS and Grid Engine start a job, which is not the submitter's
  script_copy = 'S',  // from $0 of a batch script, which names the scheduler's copy
};

// Labels of Mark::assumed that are no variable's name.
constexpr std::string_view k_assumed_directives = "0directives";
constexpr std::string_view k_assumed_file = "0file";
constexpr std::string_view k_assumed_arguments = "0arguments";
constexpr std::string_view k_assumed_gpus = "0gpus";
constexpr std::string_view k_assumed_placement = "0placement";

// The label is usually a variable's name. Characters that such a name cannot have are left out.
Value marked(Mark mark, std::string_view label = "");
// The label of the first such mark.
std::optional<std::string> label_of(std::string_view value, Mark mark);
bool has_mark(std::string_view value, Mark mark);
std::size_t count_marks(std::string_view value, Mark mark);

// The text without its tags. Nothing if it holds a symbol.
std::optional<std::string> known(std::string_view value);
std::optional<std::int64_t> known_integer(std::string_view value);
Value without_tags(std::string_view value);
// The distinct tags, which a result should inherit from its operands.
Value tags_of(std::string_view value);
// Adds `tags` to each word.
Value tagged(std::string_view value, std::string_view tags);

// Whether it holds a symbol that may stand for any number of words.
bool is_open(std::string_view value);
bool differs_between_tasks(std::string_view value);
// Nothing if that is unknown.
std::optional<bool> is_empty(std::string_view value);
// The result of a computation on `operands` that is not modelled.
Value derived_from(std::string_view operands);
// Gives symbols without a label that of the variable which holds them.
Value named(std::string_view value, std::string_view name);

// For people: symbols are shown as $NAME.
std::string shown(std::string_view value);
// Text from outside, in which the bytes of marks are replaced.
Value from_outside(std::string_view text);

}  // namespace gpuready::jobs
