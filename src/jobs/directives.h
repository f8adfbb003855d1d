#pragma once

// Reads the #SBATCH, #PBS or #$ lines of a script as the scheduler does: as plain text, with no shell.

#include "jobs/allocation.h"

namespace gpuready::jobs {

struct DirectiveLine {
  enum class Kind {
    read,
    late,          // after the first command
    indented,      // Slurm and Grid Engine ignore it.
    misspelt,      // as in #SBTACH
    disabled,      // as in "# SBATCH", which is how people comment one out
    placeholder,   // as in --nodes=<number>
    with_variable  // as in --nodes=$N
  };

  Kind kind = Kind::read;
  Location location;
  std::string prefix;  // as typed
  Options options;
};

struct Directives {
  Scheduler scheduler = Scheduler::none;
  std::vector<DirectiveLine> lines;
  // Those that take effect. A value that holds a variable or a placeholder is unknown.
  Options options;
  bool is_heterogeneous = false;
};

// By the directives that are no mere text.
Scheduler scheduler_of(std::string_view text);
std::string directive_prefix(Scheduler scheduler);

// `submit_options` are those of an sbatch command, if the script is known to be given to one.
Directives read_directives(const Value& text, const Source& source,
                           const std::optional<Options>& submit_options, const Knowledge& knowledge);
Allocation allocation_of(const Directives& directives, const Knowledge& knowledge);

}  // namespace gpuready::jobs
