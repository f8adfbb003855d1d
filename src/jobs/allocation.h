#pragma once

// What a job is given, and where a command runs within that.

#include "jobs/options.h"

namespace gpuready::jobs {

// A number, with the tags of the values that it came from.
struct Number {
  std::int64_t value = 0;
  Value tags;

  Value text() const { return std::to_string(value) + tags; }
};
using Count = std::optional<Number>;

// Nothing unless it is positive, and small enough to be multiplied safely.
Count count_of(std::string_view value);
Count count_of(const Option* option);
Count operator*(const Count& a, const Count& b);
// False if the count is unknown.
bool exceeds(const Count& count, std::int64_t limit);
bool equals(const Count& count, std::int64_t value);

enum class Scheduler { none, slurm, pbs, grid_engine };

// What the directives do not say is unknown: the site's defaults and the submitting command may say it.
struct Allocation {
  Scheduler scheduler = Scheduler::none;
  Count nodes;
  Count tasks;
  Count tasks_per_node;
  Count gpus_per_node;
  Count gpus_per_task;  // only if each task sees no others
  // The options that decide the above, for evidence.
  Strings requests;
  bool is_array = false;
  // Then it has all GPUs and CPUs of its nodes, however many it asks for.
  bool has_whole_nodes = false;
  // Read from the variables of a running job.
  bool is_live = false;
  std::string node_resource;  // Grid Engine's, such as rt_F
};

struct Placement {
  // With `none`, the command runs once, where the script runs. `remote` is ssh or its kin.
  enum class Starter { none, srun, mpirun, remote, unknown };

  Starter starter = Starter::none;
  std::string starter_name;
  Count nodes;
  Count tasks;
  Count gpus_per_node;
  Count gpus_per_task;
  Count stated_tasks_per_node;  // for an unknown number of nodes
  // Whether the tasks are on all nodes of the allocation, and task 0 on the first.
  bool covers_allocation = false;
  // Whether each task has its own shell, and so possibly its own arguments.
  bool has_own_shell = false;
  // Whether srun was given its own numbers of tasks or GPUs.
  bool has_own_requests = false;
  // For `gpuready run` under srun: the arguments are those of this task, and the others' may differ.
  bool is_one_task_of_many = false;

  // On the fullest node, at least.
  Count tasks_per_node() const;
};

Allocation slurm_allocation(const Options& options);
// From the -l options of PBS or Grid Engine.
Allocation listed_allocation(Scheduler scheduler, const Options& options, const Knowledge& knowledge);
// The GPUs that --gres or --gpus-per-node asks for.
Count requested_gpus_per_node(const Options& options);

Placement script_placement(const Allocation& allocation);
Placement srun_placement(const Options& options, const Allocation& allocation);
Placement mpirun_placement(const Options& options, const Allocation& allocation);

}  // namespace gpuready::jobs
