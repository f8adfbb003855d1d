// Whether the right number of processes starts in the right places.
#include "jobs/rules/launch_rules.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using Starter = Placement::Starter;

// Whether other commands, or other jobs, may start the remaining launchers of this run.
bool may_have_partners(const LaunchInput& input) {
  const Count& allocated = input.job.allocation.nodes;
  const bool has_all_nodes =
      input.is_batch() && equals(input.topology.least_nodes, allocated.value_or(Number()).value);
  return (known_integer(input.topology.node_rank.value).value_or(0) != 0 && !has_all_nodes) ||
         find_partners(input).size() != 1;
}

std::string one_task_fix(const Placement& placement) {
  if (placement.starter == Starter::remote || equals(placement.tasks, 1)) {
    return tr("Start one launcher on each node.");
  }
  if (placement.starter == Starter::mpirun) {
    return tr(
        "Start one task on each node. With Open MPI, that is `--map-by ppr:1:node` and -np for the nodes.");
  }
  return tr("Set --ntasks-per-node=1, and remove --ntasks. The launcher starts the process of each GPU.");
}

std::optional<Problem> check_self_spreading(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Count& tasks = launch.placement.tasks;
  if (!exceeds(tasks, 1) || !exceeds(launch.placement.nodes, 1) || launch.options.has("include")) {
    return std::nullopt;
  }
  if (launch.role == Role::accelerate) {
    return Problem{
        cause::launch_mismatch,
        Severity::warning,
        tr("With DeepSpeed, accelerate tries to reach the other nodes by itself, but {starter} has already "
           "started it on each node.",
           launch.placement.starter_name),
        {input.topology.nodes.evidence},
        tr("Add --deepspeed_multinode_launcher standard."),
        tasks->tags};
  }
  return Problem{
      cause::launch_mismatch,
      launch.placement.has_own_shell ? Severity::warning : Severity::error,
      tr("deepspeed starts the processes of all nodes by itself, and {starter} starts {tasks} copies of it.",
         launch.placement.starter_name, tasks->value),
      {input.describe_allocation()},
      tr("Remove {starter}, or use torchrun under it.", launch.placement.starter_name),
      tasks->tags};
}

std::optional<Problem> check_too_few_launchers(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Placement& placement = launch.placement;
  const Count& wanted = input.topology.least_nodes;
  const Count& allocated = input.job.allocation.nodes;
  if (!wanted || !placement.tasks || wanted->value <= placement.tasks->value || may_have_partners(input)) {
    return std::nullopt;
  }
  Problem problem{.cause = cause::launch_mismatch,
                  .evidence = {input.topology.nodes.evidence, input.describe_allocation()},
                  .basis = wanted->tags + placement.tasks->tags};
  if (allocated && allocated->value < wanted->value) {
    problem.summary = tr("{launcher} will wait for {wanted} nodes, and the job has only {nodes}.",
                         launch.name, wanted->value, allocated->value);
    problem.fix = tr("Make the two numbers equal. Under Slurm, $SLURM_NNODES holds the job's.");
    problem.basis += allocated->tags;
  } else if (input.job.allocation.scheduler == Scheduler::none &&
             (placement.starter == Starter::none || placement.starter == Starter::remote)) {
    // The user starts such a script on each node.
    return std::nullopt;
  } else if (placement.starter == Starter::none) {
    problem.summary = tr("{launcher} starts only on the first node, and will wait there for {wanted} nodes.",
                         launch.name, wanted->value);
    problem.fix = input.job.allocation.scheduler == Scheduler::slurm
                      ? tr("Put srun before it, with one task on each node.")
                      : tr("Put mpirun before it, with one task on each node.");
  } else {
    problem.summary =
        tr("{launcher} will wait for {wanted} nodes, and {starter} starts only {tasks} of them.", launch.name,
           wanted->value, placement.starter_name, placement.tasks->value);
    problem.fix = one_task_fix(placement);
  }
  return problem;
}

std::optional<Problem> check_too_many_launchers(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Topology& topology = input.topology;
  const Count& tasks = launch.placement.tasks;
  if (!topology.most_nodes || !exceeds(tasks, topology.most_nodes->value)) {
    return std::nullopt;
  }
  Problem problem{cause::launch_mismatch,
                  Severity::error,
                  tr("{starter} starts {tasks} copies of {launcher}, which expects at most {nodes}.",
                     launch.placement.starter_name, tasks->value, launch.name, topology.most_nodes->value),
                  {topology.nodes.evidence, input.describe_allocation()},
                  tr("Make the two numbers equal. Under Slurm, $SLURM_NNODES holds the job's."),
                  tasks->tags + topology.most_nodes->tags};
  if (!equals(launch.placement.tasks_per_node(), 1)) {
    problem.fix = one_task_fix(launch.placement);
  }
  const bool shares_rendezvous = !topology.is_standalone && has_mark(topology.address.value, Mark::host);
  if (topology.most_nodes->value > 1 || (shares_rendezvous && launch.role == Role::torchrun)) {
    return problem;
  }
  // Independent runs are intended if each has its own arguments.
  const bool are_different = launch.placement.is_one_task_of_many ||
                             differs_between_tasks(join(launch.options.rest, "")) ||
                             launch.code_mentions({"SLURM_"});
  problem.severity = Severity::warning;
  problem.summary =
      tr("{starter} starts {tasks} copies of {launcher}, and each trains alone, without the others.",
         launch.placement.starter_name, tasks->value, launch.name);
  problem.fix = tr("To train together, tell the launcher the number of nodes and the first node's address.");
  return are_different ? std::nullopt : std::optional(problem);
}

std::optional<Problem> check_accelerate_total(const LaunchInput& input) {
  const Topology& topology = input.topology;
  const Count total = count_of(topology.processes.value);
  const Count& nodes = topology.least_nodes;
  if (input.launch.role != Role::accelerate || !total) {
    return std::nullopt;
  }
  if (!nodes) {
    const Count gpus = input.launch.placement.gpus_per_node * input.job.allocation.nodes;
    if (!gpus || total->value <= gpus->value || input.job.allocation.has_whole_nodes) {
      return std::nullopt;
    }
    return Problem{
        cause::launch_mismatch,
        Severity::error,
        tr("accelerate starts {processes} processes in all, and the job's number of GPUs is {gpus}.",
           total->value, gpus->value),
        {topology.processes.evidence, input.describe_allocation()},
        tr("Set num_processes to the GPUs of all nodes together."),
        total->tags + gpus->tags};
  }
  if (total->value % nodes->value != 0) {
    return Problem{
        cause::launch_mismatch,
        total->value < nodes->value ? Severity::error : Severity::warning,
        tr("accelerate cannot divide {processes} processes among {nodes} nodes.", total->value, nodes->value),
        {topology.processes.evidence, topology.nodes.evidence},
        tr("Set num_processes to the GPUs of all nodes together."),
        total->tags + nodes->tags};
  }
  const auto type = accelerate_value(input.launch, "", "distributed_type");
  const bool has_own_type = any(input.knowledge.accelerate.exclusive_options,
                                [&](const std::string& name) { return input.launch.options.has(name); });
  if (type && known(type->value) == "NO" && total->value > 1 && !has_own_type &&
      input.launch.options.is_complete) {
    return Problem{
        cause::config_conflict,
        Severity::warning,
        tr("With this distributed_type, accelerate starts one process and not {processes}.", total->value),
        {type->evidence, topology.processes.evidence},
        tr("Set distributed_type to MULTI_GPU."),
        total->tags + type->value};
  }
  return std::nullopt;
}

// GPUs are numbered from 0 within what the job was given.
std::optional<Problem> check_gpu_numbers(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const GpuLimit gpus = input.node_gpus();
  const Variable* variable = find_mapped(launch.state.variables, "CUDA_VISIBLE_DEVICES");
  Given list;
  if (const Option* included = launch.options.find("include");
      included != nullptr && included->value.starts_with("localhost:")) {
    list = {Value(split_once(included->value, ":").second), included->text()};
  } else if (const auto chosen = accelerate_value(launch, "gpu_ids", "gpu_ids");
             chosen && known(chosen->value) != "all") {
    list = *chosen;
  } else if (variable != nullptr && variable->origin && variable->is_exported &&
             !variable->elements.empty()) {
    list = {variable->elements.front(), "CUDA_VISIBLE_DEVICES=" + shown(variable->elements.front())};
  }
  if (known(list.value) == "" && !list.evidence.empty() && gpus.is_allocated && launch.role != Role::python) {
    return Problem{cause::launch_mismatch,
                   Severity::warning,
                   tr("The list of GPUs is empty, so {launcher} sees none.", launch.name),
                   {list.evidence},
                   tr("Remove the list. A scheduler chooses the job's GPUs by itself."),
                   list.value};
  }
  const std::string text = known(list.value).value_or("");
  const auto devices = split(text, ',');
  const Count& processes = input.topology.processes_per_node;
  if (!text.empty() && launch.role == Role::accelerate && exceeds(processes, std::ssize(devices))) {
    return Problem{
        cause::launch_mismatch,
        Severity::error,
        tr("{launcher} starts {processes} processes on a node, and the number of GPUs for them is {gpus}.",
           launch.name, processes->value, devices.size()),
        {input.topology.processes.evidence, list.evidence},
        tr("List one GPU for each process."),
        processes->tags + list.value};
  }
  const auto* missing = first(devices, [&](std::string_view device) {
    return gpus.count && parse_integer(device) >= gpus.count->value;
  });
  // One export serves all later launches.
  const bool is_reported =
      variable != nullptr && &launch != input.job.launches.data() && !input.job.launches.empty() &&
      mapped_or((&launch - 1)->state.variables, "CUDA_VISIBLE_DEVICES") == *variable && variable->origin;
  if (missing == nullptr || is_reported) {
    return std::nullopt;
  }
  return Problem{cause::launch_mismatch,
                 Severity::warning,
                 tr("There is no GPU {device}: the GPUs of a node are numbered from 0 to {last}.", *missing,
                    gpus.count->value - 1),
                 {list.evidence, gpus.evidence},
                 tr("Remove the list. A scheduler chooses the job's GPUs by itself."),
                 list.value + gpus.count->tags};
}

}  // namespace

std::optional<Problem> check_launchers_per_node(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Count launchers = launch.placement.tasks_per_node();
  const Count each = input.processes_per_launcher();
  const Count processes = launchers * each;
  const GpuLimit gpus = input.node_gpus();
  const bool counts_nodes = label_of(input.topology.nodes.value, Mark::word).value_or("").ends_with("NODES");
  // That is right only if the launcher's unknown number of processes is 1.
  const bool is_one_for_each_gpu = launch.role != Role::python && !each && !launch.placement.gpus_per_task &&
                                   gpus.is_allocated && equals(launchers, gpus.count->value) &&
                                   !input.topology.least_nodes && !launch.placement.is_one_task_of_many;
  if (exceeds(launchers, 1) && (counts_nodes || is_one_for_each_gpu)) {
    return Problem{
        cause::launch_mismatch,
        counts_nodes ? Severity::error : Severity::warning,
        tr("{tasks} tasks on a node each start {launcher}, which expects one copy of itself on each node.",
           launchers->value, launch.name),
        {input.topology.nodes.evidence, input.describe_allocation()},
        one_task_fix(launch.placement),
        launchers->tags};
  }
  if (launch.role == Role::python || !exceeds(launchers, 1) || !gpus.count ||
      !exceeds(processes, gpus.count->value) || !input.topology.uses_gpus) {
    return std::nullopt;
  }
  return Problem{
      cause::launch_mismatch,
      Severity::error,
      tr("{tasks} tasks on a node each start {launcher} for {each}, which makes {processes} processes. The "
         "number of GPUs is {gpus}.",
         launchers->value, launch.name, each->value, processes->value, gpus.count->value),
      {input.topology.processes.evidence, gpus.evidence},
      one_task_fix(launch.placement),
      processes->tags + gpus.count->tags};
}

std::optional<Problem> check_node_count(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Topology& topology = input.topology;
  if (launch.role == Role::python) {
    return std::nullopt;
  }
  const Count& wanted = topology.least_nodes;
  if (topology.is_standalone && exceeds(wanted, 1)) {
    return Problem{
        cause::launch_mismatch,
        Severity::error,
        tr("With --standalone, each node waits alone, so the {nodes} nodes never meet.", wanted->value),
        {topology.nodes.evidence},
        tr("Replace --standalone with --rdzv_backend=c10d, and --rdzv_endpoint with the first node's name."),
        wanted->tags};
  }
  if (launch.role == Role::deepspeed && exceeds(wanted, 1) && !launch.options.has("hostfile") &&
      launch.options.is_complete) {
    return Problem{cause::launch_mismatch,
                   input.is_batch() ? Severity::error : Severity::warning,
                   tr("deepspeed refuses several nodes without a file that lists them, and /job/hostfile is "
                      "its default."),
                   {topology.nodes.evidence},
                   tr("Add --hostfile, with a line such as `node1 slots=8` for each node."),
                   wanted->tags};
  }
  const Count& allocated = input.job.allocation.nodes;
  if (topology.spreads_itself == true && allocated && exceeds(wanted, allocated->value)) {
    return Problem{cause::launch_mismatch,
                   Severity::error,
                   tr("{launcher} will wait for {wanted} nodes, and the job has only {nodes}.", launch.name,
                      wanted->value, allocated->value),
                   {topology.nodes.evidence, input.describe_allocation()},
                   tr("Make the two numbers equal. Under Slurm, $SLURM_NNODES holds the job's."),
                   wanted->tags + allocated->tags};
  }
  if (topology.spreads_itself != false) {
    return topology.spreads_itself ? check_self_spreading(input) : std::nullopt;
  }
  auto problem = check_too_few_launchers(input);
  return problem ? problem : check_too_many_launchers(input);
}

std::optional<Problem> check_process_count(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Count& processes = input.topology.processes_per_node;
  const GpuLimit gpus = input.visible_gpus();
  if (!input.topology.uses_gpus) {
    return std::nullopt;
  }
  if (gpus.count && exceeds(processes, gpus.count->value)) {
    // With --exclusive, Slurm gives the job all GPUs of its nodes, however many it asks for.
    const bool may_have_more =
        gpus.is_allocated && input.job.allocation.has_whole_nodes &&
        (!input.target.count || !input.target_applies() || processes->value <= input.target.count->value);
    const bool may_use_cpus = launch.code_mentions({"gloo"}) && !launch.code_mentions({"nccl"});
    return Problem{
        cause::launch_mismatch,
        may_use_cpus || may_have_more ? Severity::warning : Severity::error,
        tr("{launcher} starts {processes} processes on a node, and the number of GPUs for them is {gpus}.",
           launch.name, processes->value, gpus.count->value),
        {input.topology.processes.evidence, gpus.evidence},
        tr("Start one process for each GPU, or ask for more GPUs."),
        processes->tags + gpus.count->tags};
  }
  auto problem = check_accelerate_total(input);
  return problem ? problem : check_gpu_numbers(input);
}

std::optional<Problem> check_host_list(const LaunchInput& input) {
  const Launch& launch = input.launch;
  if (!launch.host_list) {
    return std::nullopt;
  }
  const Value text = without_tags(*launch.host_list);
  const GpuLimit gpus = input.node_gpus();
  Problem problem{.cause = cause::launch_mismatch,
                  .fix = tr("Give the hostfile one line for each node, such as `node1 slots=8` for 8 GPUs."),
                  .basis = tags_of(*launch.host_list)};
  std::set<std::string_view> hosts;
  for (const std::string_view line : lines(text)) {
    const auto fields = words(line);
    if (fields.empty() || is_open(line) || fields.front().starts_with('#') ||
        is_placeholder(known(line).value_or(""))) {
      continue;
    }
    if (fields.size() < 2 || !fields[1].starts_with("slots=") || !hosts.insert(fields.front()).second) {
      problem.summary = tr("deepspeed refuses a hostfile that repeats a node, or has a line without slots.");
      return problem;
    }
    const Count slots = count_of(split_once(fields[1], "=").second);
    if (input.topology.uses_all_gpus && gpus.is_allocated && exceeds(slots, gpus.count->value)) {
      problem.summary = tr(
          "The hostfile starts {processes} processes on a node, and the number of GPUs for them is {gpus}.",
          slots->value, gpus.count->value);
      problem.evidence = {gpus.evidence};
      problem.basis += gpus.count->tags;
      return problem;
    }
  }
  const Count& wanted = input.topology.least_nodes;
  if (hosts.empty() || is_open(text) || !exceeds(wanted, std::ssize(hosts))) {
    return std::nullopt;
  }
  problem.summary = tr("{launcher} is to use {wanted} nodes, and the hostfile lists only {nodes}.",
                       launch.name, wanted->value, hosts.size());
  problem.basis += wanted->tags;
  return problem;
}

}  // namespace gpuready::jobs
