// A script that srun or mpirun starts without a launcher, and the counts that a script is told.
#include "jobs/rules/launch_rules.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

// A variable or an argument that tells a task who it is.
struct RankSetting {
  std::string name;
  Value value;
  std::string evidence;
};

std::vector<RankSetting> rank_settings(const Launch& launch) {
  std::vector<RankSetting> settings;
  for (const Option& option : launch.arguments.given) {
    if (option.name.ends_with("rank")) {
      settings.push_back({option.name, option.value, option.text()});
    }
  }
  for (const std::string name : {"RANK", "LOCAL_RANK", "NODE_RANK"}) {
    const auto value = launch.state.exported_value(name);
    if (const auto origin = value ? launch.state.variables.at(name).origin : std::nullopt) {
      const std::string setting = name + "=" + shown(*value);
      settings.push_back({name, *value, tr("{setting} ({place})", setting, short_place(*origin))});
    }
  }
  return settings;
}

// Whether the script's code takes its rank from the variables of torchrun.
bool trusts_rank_variables(const LaunchInput& input) {
  const CodeSigns& signs = input.knowledge.code;
  return input.launch.code_mentions(signs.joins_group) && !input.launch.code_mentions(signs.finds_own_rank);
}

std::optional<Problem> check_rank_setting(const LaunchInput& input, const RankSetting& setting) {
  const Launch& launch = input.launch;
  const Placement& placement = launch.placement;
  const bool is_trusted = trusts_rank_variables(input);
  Problem problem{cause::launch_mismatch, Severity::warning, "", {setting.evidence}};
  problem.basis = placement.tasks.value_or(Number()).tags;
  if (label_of(setting.value, Mark::assumed) == k_assumed_file) {
    problem.basis += marked(Mark::assumed, k_assumed_file);
  }
  const auto early = early_rank_variable(setting.value, input.knowledge);
  if (early && !differs_between_tasks(setting.value)) {
    problem.cause = cause::script_error;
    problem.severity = is_trusted ? Severity::error : Severity::warning;
    problem.summary =
        tr("${name} is replaced once, before {starter} starts the tasks. So no task gets its own rank.",
           *early, placement.starter_name);
    problem.fix = tr(
        "Let each task replace it: write \\${name}, and run the command through `bash -c \"...\"`.", *early);
    return problem;
  }
  const Value value = without_tags(setting.value);
  const auto is_only = [&](Mark mark) { return value == marked(mark, label_of(value, mark).value_or("")); };
  const bool has_nodes = exceeds(placement.nodes, 1);
  // A script that starts its own processes counts nodes.
  const bool has_neighbours =
      exceeds(placement.tasks_per_node(), 1) && !launch.code_mentions(input.knowledge.code.starts_processes);
  // A constant --rank may be that of LoRA.
  const bool is_constant = setting.name == "RANK" && known_integer(value) && is_trusted;
  if (lower(setting.name) == "rank" && ((is_only(Mark::local_rank) && has_nodes) ||
                                        (is_only(Mark::node_rank) && has_neighbours) || is_constant)) {
    problem.summary = tr("Several tasks get the same rank, so they never all meet.");
    problem.fix = tr("Give each task its number in the whole job, which under srun is $SLURM_PROCID.");
  } else if (lower(setting.name) == "local_rank" &&
             ((is_only(Mark::task_rank) && has_nodes) || (is_only(Mark::node_rank) && has_neighbours))) {
    problem.summary =
        tr("The local rank chooses a GPU, and this value does not count the tasks of one node.");
    problem.fix = tr("Give each task its number on its node, which under srun is $SLURM_LOCALID.");
  } else {
    return std::nullopt;
  }
  problem.basis += tags_of(setting.value);
  return problem;
}

// Only a warning, since an imported module or a container's hook may set the variables.
std::optional<Problem> check_missing_rank(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const CodeSigns& signs = input.knowledge.code;
  if (!trusts_rank_variables(input) || !launch.code_mentions({"init_process_group"}) ||
      !launch.code_mentions({"RANK\"]", "RANK']"}) || launch.code_mentions(signs.starts_processes) ||
      launch.state.exported_value("RANK") || launch.state.has_unread_settings ||
      launch.activation.kind == Activation::Kind::container ||
      differs_between_tasks(join(launch.options.rest, ""))) {
    return std::nullopt;
  }
  return Problem{
      cause::launch_mismatch,
      Severity::warning,
      tr("The script reads its rank from the variables of torchrun, and {starter} does not set those.",
         launch.placement.starter_name),
      {},
      tr("Start torchrun once on each node, or export RANK, LOCAL_RANK and WORLD_SIZE in each task.")};
}

std::optional<Problem> check_world_size(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Count& tasks = launch.placement.tasks;
  const Severity severity = trusts_rank_variables(input) ? Severity::error : Severity::warning;
  const Value size = launch.state.exported_value("WORLD_SIZE").value_or("");
  const Count world = count_of(size);
  if (const auto reason = is_empty(size) == true ? why_empty(size) : std::nullopt) {
    return Problem{cause::script_error,
                   severity,
                   tr("WORLD_SIZE is empty."),
                   {*reason},
                   tr("Set it to the number of tasks."),
                   size};
  }
  if (known(size).value_or("").find_first_of("*+") != std::string::npos) {
    return Problem{cause::script_error,
                   severity,
                   tr("WORLD_SIZE holds a formula, and not its result."),
                   {"WORLD_SIZE=" + shown(size)},
                   tr("Put the formula between $(( and ))."),
                   size};
  }
  // A script may start a process for each GPU by itself.
  const Count all_gpus = launch.placement.nodes * input.node_gpus().count;
  const bool has_other_meaning =
      !exceeds(launch.placement.tasks_per_node(), 1) && (!all_gpus || equals(world, all_gpus->value));
  if (world && tasks && world->value != tasks->value && !has_other_meaning) {
    return Problem{cause::launch_mismatch,
                   launch.code_mentions(input.knowledge.code.starts_processes) ? Severity::warning : severity,
                   tr("WORLD_SIZE is {world}, and {starter} starts {tasks} tasks.", world->value,
                      launch.placement.starter_name, tasks->value),
                   {input.describe_allocation()},
                   tr("Make the two numbers equal."),
                   world->tags + tasks->tags};
  }
  return std::nullopt;
}

// Without a launcher, the script's own variables and arguments tell each task who it is.
std::optional<Problem> check_task_identity(const LaunchInput& input) {
  const Placement& placement = input.launch.placement;
  if ((!exceeds(placement.tasks, 1) && !exceeds(placement.tasks_per_node(), 1)) ||
      placement.is_one_task_of_many) {
    return std::nullopt;
  }
  for (const RankSetting& setting : rank_settings(input.launch)) {
    if (auto problem = check_rank_setting(input, setting)) {
      return problem;
    }
  }
  return check_world_size(input);
}

std::optional<Problem> check_bound_gpu(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Placement& placement = launch.placement;
  if (!equals(placement.gpus_per_task, 1) || !exceeds(placement.tasks_per_node(), 1)) {
    return std::nullopt;
  }
  const bool uses_local_rank =
      launch.code_mentions({"SLURM_LOCALID"}) ||
      has_mark(launch.state.exported_value("LOCAL_RANK").value_or("") + join(launch.options.rest, ""),
               Mark::local_rank);
  const bool is_distributed = launch.code_mentions(input.knowledge.code.joins_group) ||
                              launch.code_mentions(input.knowledge.code.lightning);
  if (!uses_local_rank && !is_distributed) {
    return std::nullopt;
  }
  return Problem{cause::launch_mismatch,
                 Severity::warning,
                 tr("With --gpus-per-task=1, each task sees only one GPU, as device 0. A device chosen by "
                    "the local rank "
                    "does not exist, and NCCL may not reach the other GPUs of the node."),
                 {input.describe_allocation()},
                 tr("Use --gpus-per-node={gpus} in its place.", placement.tasks_per_node()->value),
                 placement.tasks->tags};
}

struct StatedCount {
  Count count;
  std::string evidence;
};

// From the script's arguments, or else from Lightning's `keyword` if the code gives it once, as a number.
StatedCount stated_count(const LaunchInput& input, const Strings& arguments, const std::string& keyword) {
  const Launch& launch = input.launch;
  for (const Option& option : launch.arguments.given) {
    if (matches_any(arguments, option.name)) {
      const Option* last = launch.arguments.find(option.name);
      return {count_of(last), last->text()};
    }
  }
  if (!launch.code_mentions(input.knowledge.code.lightning)) {
    return {};
  }
  const std::string_view call = text_between(launch.code->content.text, "Trainer(", ")");
  const std::string_view rest = split_once(call, keyword + "=").second;
  const std::string_view digits = leading_digits(rest);
  const std::string_view after = trim(rest.substr(digits.size()));
  if (!after.empty() && !after.starts_with(',')) {
    return {};
  }
  return {count_of(digits), fmt::format("Trainer({}={})", keyword, digits)};
}

}  // namespace

std::optional<Problem> check_direct_tasks(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Count tasks = launch.placement.tasks_per_node();
  // Unlike srun, mpirun passes the script's choice of GPUs on.
  const bool shares_choice =
      launch.placement.starter == Placement::Starter::mpirun && !launch.placement.has_own_shell;
  const GpuLimit gpus = shares_choice ? input.visible_gpus() : input.node_gpus();
  if (launch.role != Role::python) {
    return std::nullopt;
  }
  // Without a request for GPUs, the job may be one for CPUs.
  const bool is_gpu_work =
      input.node_gpus().is_allocated || (gpus.count && input.is_batch() &&
                                         (uses_megatron(launch) || launch.code_mentions({"nccl"}) ||
                                          launch.state.exported_value("MASTER_ADDR")));
  if (is_gpu_work && exceeds(tasks, gpus.count->value)) {
    const bool is_certain = launch.code_mentions(input.knowledge.code.joins_group) &&
                            launch.code_mentions({"nccl"}) && !launch.code_mentions({"gloo"});
    return Problem{cause::launch_mismatch,
                   is_certain ? Severity::error : Severity::warning,
                   tr("{starter} starts {tasks} copies of the script on a node, and the number of GPUs for "
                      "them is {gpus}.",
                      launch.placement.starter_name, tasks->value, gpus.count->value),
                   {gpus.evidence},
                   tr("Start one task for each GPU. For more CPUs, use --cpus-per-task."),
                   tasks->tags + gpus.count->tags};
  }
  const Options& directives = input.job.directives.options;
  if (launch.code_mentions(input.knowledge.code.lightning) &&
      launch.placement.starter == Placement::Starter::srun &&
      exceeds(count_of(directives.find("ntasks")), 1) && directives.is_complete &&
      !directives.has("ntasks-per-node") && !launch.placement.has_own_requests) {
    return Problem{cause::launch_mismatch,
                   Severity::warning,
                   tr("Current versions of Lightning refuse --ntasks without --ntasks-per-node."),
                   {input.describe_allocation()},
                   tr("Set --ntasks-per-node to the GPUs of a node.")};
  }
  auto problem = check_task_identity(input);
  problem = problem ? problem : check_bound_gpu(input);
  const bool has_tasks = exceeds(launch.placement.tasks, 1) && input.is_batch();
  return problem || !has_tasks ? problem : check_missing_rank(input);
}

std::optional<Problem> check_stated_counts(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Placement& placement = launch.placement;
  const Allocation& allocation = input.job.allocation;
  if (!input.is_batch() || launch.code_mentions(input.knowledge.code.reaches_nodes)) {
    return std::nullopt;
  }
  const auto mismatch = [&](std::string summary, const StatedCount& stated, const Count& actual) {
    return Problem{cause::launch_mismatch,
                   Severity::warning,
                   std::move(summary),
                   {stated.evidence, input.describe_allocation()},
                   tr("Make the two numbers equal."),
                   stated.count->tags + actual->tags};
  };
  const StatedCount nodes = stated_count(input, input.knowledge.arguments.nodes, "num_nodes");
  // Several commands may each start one node.
  const bool is_part = placement.starter == Placement::Starter::remote || launch.in_background;
  const Count& used =
      placement.starter == Placement::Starter::none || is_part ? allocation.nodes : placement.nodes;
  if (nodes.count && used && nodes.count->value != used->value && !input.job.has_remote_commands) {
    return mismatch(tr("The script is told that the number of nodes is {wanted}, and it is {nodes}.",
                       nodes.count->value, used->value),
                    nodes, used);
  }
  const StatedCount gpus = stated_count(input, input.knowledge.arguments.gpus, "devices");
  const bool is_lightning =
      launch.code_mentions(input.knowledge.code.lightning) || contains(gpus.evidence, "trainer.");
  const bool is_per_node =
      is_lightning || contains(gpus.evidence, "devices") || contains(gpus.evidence, "node");
  const bool is_on_one_node =
      launch.role == Role::python && placement.starter == Placement::Starter::none && !allocation.nodes;
  const Count limit =
      is_per_node || is_on_one_node ? placement.gpus_per_node : placement.gpus_per_node * allocation.nodes;
  if (limit && exceeds(gpus.count, limit->value)) {
    return mismatch(tr("The script is told to use {wanted} GPUs, and the number of GPUs for it is {gpus}.",
                       gpus.count->value, limit->value),
                    gpus, limit);
  }
  const Count tasks = placement.tasks_per_node();

  if (launch.role == Role::python && placement.starter == Placement::Starter::srun && is_lightning &&
      gpus.count && tasks && gpus.count->value != tasks->value) {
    return mismatch(tr("Lightning needs one task for each of its {gpus} devices, and the number of tasks on "
                       "a node is {tasks}.",
                       gpus.count->value, tasks->value),
                    gpus, tasks);
  }
  const Option* option = launch.arguments.find("world_size");
  const StatedCount world{count_of(option), option != nullptr ? option->text() : ""};
  const Count processes = input.world_size();
  const Count all_gpus = placement.gpus_per_node * allocation.nodes;
  // Scripts that start their own processes count the nodes, or all GPUs.
  if (world.count && processes && all_gpus && !equals(processes, world.count->value) &&
      !equals(all_gpus, world.count->value) && !equals(allocation.nodes, world.count->value)) {
    return mismatch(tr("The script is told to expect {wanted} processes, and {processes} start.",
                       world.count->value, processes->value),
                    world, processes);
  }
  return std::nullopt;
}

}  // namespace gpuready::jobs
