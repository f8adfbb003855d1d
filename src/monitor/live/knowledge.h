#pragma once

#include "catalog/catalog.h"
#include "monitor/live/job_state.h"
#include "monitor/stacks/python_layout.h"

// From data/live/, whose files explain each field.
namespace gpuready::monitor {

struct WaitRule {
  Wait kind = Wait::none;
  Strings frames;
  Strings innermost;
  Strings source;
  Strings kernel;
  GPUREADY_FIELDS(kind, frames, innermost, source, kernel)
};

struct TaskRule {
  Task kind = Task::none;
  Strings frames;
  bool inside_own_code = false;
  GPUREADY_FIELDS(kind, frames, inside_own_code)
};

struct OutputKnowledge {
  Strings step_names;
  Strings bar_titles;
  Strings main_losses;
  Strings other_losses;
  Strings skip_words;
  GPUREADY_FIELDS(step_names, bar_titles, main_losses, other_losses, skip_words)
};

struct LiveKnowledge {
  static Result<LiveKnowledge> load(const catalog::Catalog& catalog);
  bool is_launcher(const Strings& command) const;

  PythonLayouts python;
  Strings standard_files;
  Strings library_files;
  Strings process_starts;
  Strings worker_loops;
  Strings spawned_ranks;
  Strings rank_words;
  std::vector<WaitRule> wait;
  std::vector<TaskRule> task;
  Strings rank_variables;
  Strings size_variables;
  Strings local_size_variables;
  Strings launchers;
  std::vector<report::CauseId> transient_causes;
  OutputKnowledge output;
  GPUREADY_FIELDS(python, standard_files, library_files, process_starts, worker_loops, spawned_ranks,
                  rank_words, wait, task, rank_variables, size_variables, local_size_variables, launchers,
                  transient_causes, output)
};

struct LiveData {
  LiveKnowledge live;
  GPUREADY_FIELDS(live)
};

}  // namespace gpuready::monitor
