#include "jobs/scheduler_variables.h"

#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

constexpr std::int64_t k_most_listed_hosts = 1024;

void set_all(State& state, const Strings& names, const Value& value) {
  for (const std::string& name : names) {
    state.variables[name] = Variable::exported(named(value, name));
  }
}

// An unknown count is still one word.
void set_count(State& state, const Strings& names, const Count& count) {
  set_all(state, names, count ? count->text() : marked(Mark::word, names.front()));
}

void add_slurm_variables(State& state, const Options& options, const Allocation& allocation) {
  set_all(state, {"SLURM_JOB_ID", "SLURM_JOBID"}, marked(Mark::word, "SLURM_JOB_ID"));
  set_all(
      state, {"SLURM_JOB_NODELIST", "SLURM_NODELIST"},
      equals(allocation.nodes, 1) ? marked(Mark::host, "0") : marked(Mark::node_list, "SLURM_JOB_NODELIST"));
  set_all(state, {"SLURMD_NODENAME"}, marked(Mark::host, "0"));
  set_all(state, {"SLURM_SUBMIT_DIR"}, state.folder);
  for (const char* name : {"SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID"}) {
    set_all(state, {name}, "0" + marked(Mark::early, name));
  }
  set_count(state, {"SLURM_NNODES", "SLURM_JOB_NUM_NODES"}, allocation.nodes);
  set_count(state, {"SLURM_GPUS_ON_NODE"},
            allocation.has_whole_nodes ? std::nullopt : allocation.gpus_per_node);
  if (options.has("ntasks") || options.has("ntasks-per-node")) {
    set_count(state, {"SLURM_NTASKS", "SLURM_NPROCS"}, allocation.tasks);
  } else if (allocation.tasks) {
    // The directives ask only for nodes.
    for (const char* name : {"SLURM_NTASKS", "SLURM_NPROCS"}) {
      set_all(state, {name}, marked(Mark::unset, name) + marked(Mark::assumed, k_assumed_directives));
    }
  }
  if (const Count each = allocation.tasks_per_node;
      allocation.tasks && equals(each * allocation.nodes, allocation.tasks->value)) {
    const Value repeats = exceeds(allocation.nodes, 1) ? "(x" + allocation.nodes->text() + ")" : "";
    set_all(state, {"SLURM_TASKS_PER_NODE"}, each->text() + repeats);
  }
  // Each repeats its option. If the script asks for the same thing in another way, nobody will add that
  // option.
  struct Echo {
    const char* variable;
    const char* option;
    bool is_decided;
  };
  const bool has_gpus = allocation.gpus_per_node.has_value();
  for (const Echo& echo :
       {Echo{"SLURM_GPUS_PER_NODE", "gpus-per-node", has_gpus},
        Echo{"SLURM_GPUS_PER_TASK", "gpus-per-task", has_gpus}, Echo{"SLURM_GPUS", "gpus", has_gpus},
        Echo{"SLURM_NTASKS_PER_NODE", "ntasks-per-node", has_gpus},
        Echo{"SLURM_CPUS_PER_TASK", "cpus-per-task", false}}) {
    if (const Option* option = options.find(echo.option)) {
      set_all(state, {echo.variable}, option->value);
    } else if (echo.is_decided && options.is_complete) {
      state.variables[echo.variable] = {};
    }
  }
  set_all(state, {"SLURM_JOB_NAME", "SLURM_JOB_GPUS", "SLURM_JOB_PARTITION", "SLURM_CPUS_ON_NODE"},
          marked(Mark::unknown));
  if (allocation.is_array) {
    set_count(state, {"SLURM_ARRAY_TASK_ID"}, {});
  }
}

}  // namespace

State initial_state(const VariableTable& submitter, const std::string& folder, const Directives& directives,
                    const Allocation& allocation, const Knowledge& knowledge) {
  const bool is_batch = directives.scheduler != Scheduler::none;
  State state{.folder = folder};
  state.arguments = {{marked(Mark::inherited, "@")}, true};
  for (const auto& [name, value] : submitter) {
    // These describe the job in which the check runs, and not the job that the script will be.
    if (name != "IFS" && !(is_batch && matches_any({"SLURM*", "PBS_*", "SGE_*"}, name))) {
      state.variables[name] = Variable::exported(from_outside(value));
    }
  }
  set_all(state, {"HOSTNAME"}, marked(Mark::host, "0"));
  if (!is_batch) {
    return state;
  }
  set_all(state, {"CUDA_VISIBLE_DEVICES"}, marked(Mark::unknown));
  for (const Strings& names : {knowledge.mpi.ranks, knowledge.mpi.local_ranks, knowledge.mpi.sizes}) {
    for (const std::string& name : names) {
      state.variables[name] = {};
    }
  }
  const Options& options = directives.options;
  if (directives.scheduler == Scheduler::slurm) {
    add_slurm_variables(state, options, allocation);
    if (const Option* chosen = options.find("chdir")) {
      state.folder =
          contains(chosen->value, "$") ? marked(Mark::unknown, "PWD") : join_path(folder, chosen->value);
    }
    return state;
  }
  const bool is_pbs = directives.scheduler == Scheduler::pbs;
  set_all(state, {is_pbs ? "PBS_O_WORKDIR" : "SGE_O_WORKDIR"}, folder);
  const bool chooses_folder = any(options.given, [](const Option& option) {
    return has(Strings{"cwd", "wd", "d", "w"}, option.name) ||
           (option.name == "l" && has(split(option.value, ','), "wd"));
  });
  if (!chooses_folder) {
    // Files are still looked for where the user expects them.
    state.folder += marked(Mark::home_folder);
  }
  set_count(state, {is_pbs ? "PBS_JOBID" : "JOB_ID"}, {});
  set_count(state, {is_pbs ? "PBS_NODEFILE" : "SGE_JOB_HOSTLIST"}, {});
  if (!is_pbs) {
    set_count(state, {"NHOSTS"}, allocation.nodes);
  }
  if (!allocation.node_resource.empty()) {
    set_all(state, {"SGE_RESOURCE_TYPE"}, allocation.node_resource);
  }
  return state;
}

bool changes_step_defaults(const State& state, const Allocation& allocation) {
  const std::map<std::string, Count> defaults{{"SLURM_NTASKS", allocation.tasks},
                                              {"SLURM_NPROCS", allocation.tasks},
                                              {"SLURM_NTASKS_PER_NODE", allocation.tasks_per_node},
                                              {"SLURM_NNODES", allocation.nodes},
                                              {"SLURM_JOB_NUM_NODES", allocation.nodes}};
  return any(defaults, [&](const auto& entry) {
    const Variable* variable = find_mapped(state.variables, entry.first);
    return variable != nullptr && variable->origin &&
           !equals(entry.second, known_integer(state.value_of(entry.first)).value_or(0));
  });
}

void add_task_variables(State& state, const Placement& placement, const Knowledge& knowledge) {
  const bool is_single = equals(placement.tasks, 1);
  state.is_task = !is_single;
  const Value unknown = marked(Mark::per_task);
  const auto rank = [&](Mark mark, const std::string& name) {
    const bool is_zero = is_single || (mark == Mark::node_rank && equals(placement.nodes, 1)) ||
                         (mark == Mark::local_rank && equals(placement.tasks_per_node(), 1));
    state.variables[name] = Variable::exported(is_zero ? "0" : marked(mark, name));
  };
  set_all(state, {"HOSTNAME"}, is_single ? marked(Mark::word, "HOSTNAME") : marked(Mark::own_host));
  for (const std::string& name : knowledge.mpi.ranks) {
    rank(Mark::task_rank, name);
  }
  for (const std::string& name : knowledge.mpi.local_ranks) {
    rank(Mark::local_rank, name);
  }
  set_count(state, knowledge.mpi.sizes, placement.tasks);
  if (placement.starter != Placement::Starter::srun) {
    // An MPI launcher may start its own daemons with srun.
    set_all(state, {"SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID", "SLURMD_NODENAME"}, unknown);
    return;
  }
  rank(Mark::task_rank, "SLURM_PROCID");
  rank(Mark::node_rank, "SLURM_NODEID");
  rank(Mark::local_rank, "SLURM_LOCALID");
  set_all(state, {"SLURMD_NODENAME"}, state.value_of("HOSTNAME"));
  set_count(state, {"SLURM_NNODES", "SLURM_STEP_NUM_NODES"}, placement.nodes);
  set_count(state, {"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"}, placement.tasks);
  set_count(state, {"SLURM_GPUS_ON_NODE"}, placement.gpus_per_node);
  set_all(state, {"SLURM_STEP_NODELIST"},
          placement.covers_allocation ? state.value_of("SLURM_JOB_NODELIST") : marked(Mark::unknown));
  set_all(state, {"SLURM_LAUNCH_NODE_IPADDR", "SLURM_SRUN_COMM_HOST", "SLURM_STEP_ID"},
          marked(Mark::word, "srun"));
  set_count(state, {"SLURM_JOB_ID"}, {});
  // srun's own options set these.
  for (const char* name : {"SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_TASK", "SLURM_GPUS",
                           "SLURM_NTASKS_PER_NODE", "SLURM_TASKS_PER_NODE"}) {
    if (!placement.covers_allocation || placement.has_own_requests) {
      set_all(state, {name}, marked(Mark::unknown));
    }
  }
  // Slurm sets it anew for each task that has GPUs.
  set_all(state, {"CUDA_VISIBLE_DEVICES"}, marked(Mark::unknown));
}

Value host_lines(const Count& nodes, const Count& copies) {
  const Count total = nodes * copies;
  if (!total || total->value > k_most_listed_hosts) {
    return marked(Mark::host, "0") + "\n" + marked(Mark::unknown) + "\n";
  }
  Value text;
  for (std::int64_t line = 0; line < total->value; ++line) {
    text += marked(Mark::host, std::to_string(line / copies->value)) + tags_of(total->tags) + "\n";
  }
  return text;
}

std::optional<Value> host_file(const Value& path, const Allocation& allocation) {
  if (path == marked(Mark::word, "SGE_JOB_HOSTLIST")) {
    return host_lines(allocation.nodes, Number{1});
  }
  if (path != marked(Mark::word, "PBS_NODEFILE")) {
    return std::nullopt;
  }
  // Without mpiprocs, PBS lists each chunk once, but a site may set another default.
  return host_lines(allocation.nodes,
                    allocation.tasks_per_node.value_or(Number{1, marked(Mark::assumed, "PBS_NODEFILE")}));
}

Allocation live_allocation(const VariableTable& variables) {
  const auto count = [&](const std::string& name, const std::string& other_name) {
    return count_of(mapped_or(variables, variables.contains(name) ? name : other_name));
  };
  if (!variables.contains("SLURM_JOB_ID")) {
    return {.is_live = true};
  }
  Allocation result{.scheduler = Scheduler::slurm,
                    .nodes = count("SLURM_JOB_NUM_NODES", "SLURM_NNODES"),
                    .tasks = count("SLURM_NTASKS", "SLURM_NPROCS"),
                    .tasks_per_node = count("SLURM_NTASKS_PER_NODE", ""),
                    .gpus_per_node = count("SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE"),
                    .is_array = variables.contains("SLURM_ARRAY_TASK_ID"),
                    .is_live = true};
  for (const char* name : {"SLURM_JOB_NUM_NODES", "SLURM_NTASKS", "SLURM_GPUS_ON_NODE"}) {
    if (const std::string* value = find_mapped(variables, name)) {
      result.requests.push_back(std::string(name) + "=" + *value);
    }
  }
  return result;
}

Placement live_placement(const VariableTable& variables, const Allocation& allocation,
                         const Knowledge& knowledge) {
  // This process is one task, and cannot see the arguments of the others.
  Placement result{.starter = Placement::Starter::unknown,
                   .gpus_per_node = allocation.gpus_per_node,
                   .has_own_shell = true};
  const Count tasks = count_of(mapped_or(variables, "SLURM_STEP_NUM_TASKS"));
  const bool is_mpi =
      any(knowledge.mpi.ranks, [&](const std::string& name) { return variables.contains(name); });
  if (exceeds(tasks, 1) && !variables.contains("OMPI_COMM_WORLD_SIZE") &&
      !variables.contains("SLURM_PTY_PORT")) {
    result.starter = Placement::Starter::srun;
    result.starter_name = "srun";
    result.tasks = tasks;
    result.nodes = count_of(mapped_or(variables, "SLURM_STEP_NUM_NODES"));
    result.is_one_task_of_many = true;
    return result;
  }
  // In a step or over ssh, the script may have started this command on the other nodes too.
  const bool may_have_peers =
      is_mpi || variables.contains("SLURM_STEP_ID") || variables.contains("SLURM_STEP_NUM_TASKS");
  return may_have_peers ? result : script_placement(allocation);
}

}  // namespace gpuready::jobs
