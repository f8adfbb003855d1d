// Nodes and GPUs that a job needs and does not ask for, or pays for and does not use.
#include "jobs/rules/launch_rules.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using Starter = Placement::Starter;

bool is_plain_python(const Launch& launch) {
  return launch.role == Role::python && launch.placement.starter == Starter::none;
}

// Whether the script's code is written for several processes.
bool is_distributed(const LaunchInput& input) {
  const CodeSigns& signs = input.knowledge.code;
  return input.launch.code_mentions(signs.joins_group) || uses_megatron(input.launch);
}

// Whether this launch is the job's main work. Plain Python programs beside it prepare or tidy up.
bool is_only_work(const LaunchInput& input) {
  const Job& job = input.job;
  const Launch& launch = input.launch;
  const auto trains = [&](const Launch& each) {
    return is_distributed({input, each}) || each.code_mentions(input.knowledge.code.lightning) ||
           each.code_mentions(input.knowledge.trainer.class_names);
  };
  const bool is_training = trains(launch);
  const bool has_rival = any(job.launches, [&](const Launch& other) {
    if (other.location == launch.location) {
      // A loop may visit each node.
      return (&other != &launch || launch.is_repeated) && launch.placement.starter != Starter::none &&
             equals(launch.placement.nodes, 1) && exceeds(job.allocation.nodes, 1);
    }
    // Of plain programs, the main one is the last that trains.
    return !is_plain_python(other) ||
           (is_plain_python(launch) && (trains(other) == is_training ? &other > &launch : !is_training));
  });
  return !job.has_background_work && !job.has_remote_commands && !has_rival &&
         (!is_plain_python(launch) || !job.has_other_programs || is_training);
}

// What the directives leave out, the submitting command or the site may supply. That is worth a warning only
// if nothing hints at it.
std::optional<Problem> check_missing_requests(const LaunchInput& input) {
  const Options& options = input.job.directives.options;
  const auto has_any = [&](const Strings& names) {
    return any(names, [&](const std::string& name) { return options.has(name); });
  };
  if (input.job.directives.scheduler != Scheduler::slurm || !options.is_complete ||
      input.job.directives.is_heterogeneous || contains(input.job.text, "sbatch -")) {
    return std::nullopt;
  }
  const Topology& topology = input.topology;
  if (exceeds(topology.least_nodes, 1) && !has_any({"nodes", "ntasks", "nodelist", "gpus", "array"})) {
    return Problem{
        cause::launch_mismatch,
        Severity::warning,
        tr("{launcher} will wait for {wanted} nodes, and no directive asks for more than one.",
           input.launch.name, topology.least_nodes->value),
        {topology.nodes.evidence},
        tr("Add `#SBATCH --nodes={nodes}`, or give that option to sbatch.", topology.least_nodes->value),
        topology.least_nodes->tags};
  }
  // Without --time, the resources are evidently left to the command line. A partition may give whole nodes,
  // but
  // then a job has no need to ask for memory or CPUs.
  const bool is_gpu_work = input.launch.role != Role::python || input.launch.code_mentions({"nccl"});
  if (is_gpu_work && topology.uses_gpus && options.has("time") && !input.launch.placement.has_own_requests &&
      !has_any({"gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket", "tres-per-task",
                "exclusive", "constraint"}) &&
      (!options.has("partition") || has_any({"mem", "mem-per-cpu", "cpus-per-task"}))) {
    return Problem{cause::launch_mismatch,
                   Severity::warning,
                   tr("No directive asks for GPUs, so most sites will give the job none."),
                   {},
                   tr("Add --gpus-per-node to the directives, or give that option to sbatch.")};
  }
  return std::nullopt;
}

std::optional<Problem> check_idle_nodes(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Count& nodes = input.job.allocation.nodes;
  const Count& used = launch.placement.nodes;
  const bool stays_on_node = launch.role == Role::python
                                 ? !launch.code_mentions(input.knowledge.code.reaches_nodes)
                                 : input.topology.spreads_itself == false;
  if (!stays_on_node || !used || !exceeds(nodes, used->value)) {
    return std::nullopt;
  }
  if (launch.placement.starter != Starter::none) {
    return Problem{cause::launch_mismatch,
                   Severity::warning,
                   tr("The job has {nodes} nodes, and {starter} uses only {used} of them.", nodes->value,
                      launch.placement.starter_name, used->value),
                   {input.describe_allocation()},
                   tr("Ask for fewer nodes, or start tasks on all of them."),
                   nodes->tags + used->tags};
  }
  return Problem{cause::launch_mismatch,
                 Severity::warning,
                 tr("The job has {nodes} nodes, and this command runs only on the first.", nodes->value),
                 {input.describe_allocation(), input.topology.nodes.evidence},
                 launch.role == Role::python
                     ? tr("Ask for one node, or start the script on all of them with srun or mpirun.")
                     : tr("Ask for one node, or start the launcher on each node with srun or mpirun."),
                 nodes->tags};
}

// For a script without a launcher: whether each of its processes trains on one GPU.
bool is_one_rank_each(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const CodeSigns& signs = input.knowledge.code;
  if (launch.code_mentions(signs.starts_processes) || exceeds(launch.placement.gpus_per_task, 1)) {
    return false;
  }
  if (launch.placement.starter == Starter::none) {
    // The directives show that tasks were meant to be started.
    const bool has_tasks =
        exceeds(input.job.allocation.tasks_per_node, 1) || exceeds(input.job.allocation.tasks, 1);
    return is_distributed(input) || (has_tasks && (launch.state.exported_value("MASTER_ADDR") ||
                                                   launch.code_mentions(signs.lightning)));
  }
  return is_distributed(input) || exceeds(launch.placement.tasks_per_node(), 1) ||
         launch.code_mentions(signs.lightning) ||
         launch.code_mentions({"horovod", "deepspeed.initialize", "SLURM_LOCALID"}) ||
         launch.state.exported_value("LOCAL_RANK");
}

std::optional<Problem> check_idle_gpus(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const GpuLimit gpus = input.node_gpus();
  const bool is_direct = launch.role == Role::python;
  const Count each = is_direct && is_one_rank_each(input) ? Number{1} : input.processes_per_launcher();
  const Count processes = launch.placement.tasks_per_node() * each;
  // Some programs keep GPUs for a server, or spread one process over several.
  if (!gpus.is_allocated || !processes || processes->value >= gpus.count->value ||
      (!input.visible_gpus().is_allocated && input.job.launches.size() > 1) ||
      launch.code_mentions({"vllm"}) || (processes->value == 1 && launch.code_mentions({"device_map"})) ||
      !input.topology.uses_gpus) {
    return std::nullopt;
  }
  std::string fix = tr("Start one process for each GPU, or ask for fewer GPUs.");
  if (launch.role == Role::accelerate) {
    fix = tr("Set num_processes to the GPUs of all nodes together.");
  } else if (is_plain_python(launch)) {
    fix = tr("Start the script with srun, mpirun or torchrun, or ask for fewer GPUs.");
  }
  return Problem{cause::launch_mismatch,
                 Severity::warning,
                 tr("{launcher} uses only {processes} of the {gpus} GPUs of a node.", launch.name,
                    processes->value, gpus.count->value),
                 {input.topology.processes.evidence, gpus.evidence},
                 fix,
                 processes->tags + gpus.count->tags};
}

}  // namespace

std::optional<Problem> check_idle_resources(const LaunchInput& input) {
  if (auto problem = check_missing_requests(input)) {
    return problem;
  }
  if (!input.is_batch() || !is_only_work(input)) {
    return std::nullopt;
  }
  auto problem = check_idle_nodes(input);
  return problem ? problem : check_idle_gpus(input);
}

}  // namespace gpuready::jobs
