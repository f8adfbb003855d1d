#pragma once

// The variables that a scheduler or an MPI launcher gives to a script and to its tasks.

#include "jobs/directives.h"

namespace gpuready::jobs {

using VariableTable = std::map<std::string, std::string>;

// The state in which a script starts, if it is submitted from a shell with these variables and this folder.
State initial_state(const VariableTable& submitter, const std::string& folder, const Directives& directives,
                    const Allocation& allocation, const Knowledge& knowledge);
// Whether the script has changed a variable from which srun takes its number of nodes or tasks.
bool changes_step_defaults(const State& state, const Allocation& allocation);
void add_task_variables(State& state, const Placement& placement, const Knowledge& knowledge);

// The hosts, one on each line, each repeated `copies` times.
Value host_lines(const Count& nodes, const Count& copies);
// The content of a file such as $PBS_NODEFILE, if `path` is one.
std::optional<Value> host_file(const Value& path, const Allocation& allocation);

// From the variables of the running job, if there is one.
Allocation live_allocation(const VariableTable& variables);
Placement live_placement(const VariableTable& variables, const Allocation& allocation,
                         const Knowledge& knowledge);

}  // namespace gpuready::jobs
