#include "jobs/rules/launch_rules.h"

#include <array>

#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

// In order of cause: a launcher that starts in the wrong place also gets the wrong ranks.
constexpr std::array k_launch_rules{check_launcher_line, check_launcher_variables, check_launchers_per_node,
                                    check_node_count,    check_partners,           check_process_count,
                                    check_node_rank,     check_meeting_place,      check_host_list,
                                    check_direct_tasks,  check_stated_counts,      check_shared_port,
                                    check_idle_resources};
// These have causes of their own.
constexpr std::array k_separate_rules{check_port, check_script_words, check_paths};

void list_unknowns(const LaunchInput& input, Findings& findings) {
  const Launch& launch = input.launch;
  const Topology& topology = input.topology;
  const auto skip = [&](const std::string& reason) {
    findings.skip(cause::launch_mismatch, launch.location, reason);
  };
  for (const FileReference& file : launch.unread_files) {
    const bool is_code = file.path == launch.script();
    findings.skip(is_code ? cause::api_version_mismatch : cause::config_conflict, launch.location,
                  tr("{file} could not be read", shown(file.path)));
  }
  if (launch.role == Role::python) {
    if (launch.placement.starter != Placement::Starter::none && !launch.placement.tasks) {
      skip(tr("the number of tasks is not known"));
    }
    return;
  }
  if (!launch.options.is_complete) {
    skip(tr("not all options of {launcher} are known", launch.name));
  }
  Strings unknown;
  for (const Given* given : {&topology.processes, &topology.nodes, &topology.node_rank, &topology.address}) {
    const bool matters =
        given == &topology.processes || given == &topology.nodes || !equals(topology.most_nodes, 1);
    if (matters && !given->evidence.empty() && is_open(given->value)) {
      add_once(unknown, given->evidence);
    }
  }
  if (!unknown.empty()) {
    skip(tr("{values} cannot be known before the job runs", format_list(unknown)));
  }
  if (!input.visible_gpus().count && !topology.uses_all_gpus) {
    skip(tr("the number of GPUs on a node is not known; name it as in --gpu H100:8"));
  }
  const bool is_placed = launch.placement.nodes && launch.placement.tasks &&
                         (input.job.allocation.nodes || launch.placement.starter != Placement::Starter::none);
  if (!is_placed && !equals(topology.most_nodes, 1)) {
    skip(tr("it is not known on how many nodes {launcher} starts", launch.name));
  }
}

// The launcher's line ends before its script. That has its own finding.
bool is_broken_off(const Launch& launch) {
  return launch.is_cut_short && trim(launch.script()).empty();
}

struct LaunchProblem {
  const Launch* launch = nullptr;
  Problem problem;

  // Doubt costs a step, so a doubtful problem must not hide a certain one.
  int weight() const {
    const bool is_doubtful = has_mark(problem.basis, Mark::assumed) || has_mark(problem.basis, Mark::blank) ||
                             launch->is_conditional;
    return static_cast<int>(problem.severity == Severity::error) - static_cast<int>(is_doubtful);
  }
};

// One for each line, however often a loop or a function reaches it.
std::vector<LaunchProblem> worst_problems(const std::vector<LaunchInput>& inputs) {
  std::vector<LaunchProblem> worst;
  for (const LaunchInput& input : inputs) {
    for (const LaunchRule rule : k_launch_rules) {
      const auto problem = rule(input);
      if (!problem) {
        continue;
      }
      const LaunchProblem found{&input.launch, *problem};
      LaunchProblem* other = first(
          worst, [&](const LaunchProblem& each) { return each.launch->location == input.launch.location; });
      if (other == nullptr) {
        worst.push_back(found);
      } else if (found.weight() > other->weight()) {
        *other = found;
      }
    }
  }
  return worst;
}

void add_problem(const LaunchInput& input, Problem problem, Findings& findings) {
  const Launch& launch = input.launch;
  if (input.is_batch() && problem.cause == cause::launch_mismatch && problem.severity == Severity::error) {
    problem.values[fix::batch_script] = {};
  }
  problem.basis += launch.assumptions;
  findings.add({launch.name, launch.location, launch.is_conditional}, std::move(problem));
}

void check_launches(const RuleInput& job_input, Findings& findings) {
  std::vector<LaunchInput> inputs;
  for (const Launch& launch : job_input.job.launches) {
    if (!is_broken_off(launch)) {
      inputs.push_back({job_input, launch, topology_of(launch, job_input.job.allocation)});
    }
  }
  const std::vector<LaunchProblem> worst = worst_problems(inputs);
  for (const LaunchInput& input : inputs) {
    if (const auto* own =
            first(worst, [&](const LaunchProblem& each) { return each.launch == &input.launch; })) {
      add_problem(input, own->problem, findings);
    }
    for (const LaunchRule rule : k_separate_rules) {
      if (auto problem = rule(input)) {
        add_problem(input, std::move(*problem), findings);
      }
    }
    check_settings(input, findings);
    list_unknowns(input, findings);
  }
}

}  // namespace

GpuLimit LaunchInput::node_gpus() const {
  if (launch.placement.gpus_per_node) {
    return {launch.placement.gpus_per_node, describe_allocation(), true};
  }
  const bool is_elsewhere = launch.placement.starter == Placement::Starter::remote && !target.is_named;
  if (target.count && target_applies() && !is_elsewhere) {
    return {target.count, target.is_named ? tr("the target has {gpus}", target.name)
                                          : tr("this machine has {gpus}", target.name)};
  }
  return {};
}

GpuLimit LaunchInput::visible_gpus() const {
  GpuLimit limit = node_gpus();
  if (launch.placement.gpus_per_task) {
    limit = {launch.placement.gpus_per_task, describe_allocation(), true};
  }
  const Value list = launch.state.exported_value("CUDA_VISIBLE_DEVICES").value_or(marked(Mark::unknown));
  // With its own choice of GPUs, DeepSpeed ignores the variable, and so does accelerate.
  const bool is_ignored =
      (launch.role == Role::deepspeed && !topology.uses_all_gpus) ||
      known(accelerate_value(launch, "gpu_ids", "gpu_ids").value_or(Given{"all"}).value) != "all";
  const auto text = known(list);
  if (!text || is_ignored) {
    return limit;
  }
  const auto devices =
      filtered(split(*text, ','), [](std::string_view device) { return !trim(device).empty(); });
  if (devices.empty() || text == "-1" || is_placeholder(*text)) {
    return {};
  }
  if (!limit.count || exceeds(limit.count, std::ssize(devices))) {
    limit = {Number{std::ssize(devices), tags_of(list)}, "CUDA_VISIBLE_DEVICES=" + *text};
  }
  return limit;
}

Count LaunchInput::processes_per_launcher() const {
  const GpuLimit gpus = visible_gpus();
  // A target has at most that many GPUs for the job.
  if (topology.uses_all_gpus && gpus.count && !gpus.is_allocated && !node_gpus().is_allocated && is_batch()) {
    return std::nullopt;
  }
  return topology.uses_all_gpus ? gpus.count : topology.processes_per_node;
}

Count LaunchInput::world_size() const {
  const bool is_fixed = topology.least_nodes && equals(topology.most_nodes, topology.least_nodes->value);
  const bool is_direct = launch.role == Role::python;
  const Count stated = is_direct ? launch.placement.tasks : processes_per_launcher() * topology.least_nodes;
  if (stated) {
    return (is_direct ? stated->value > 1 : is_fixed) ? stated : std::nullopt;
  }
  // What the script computes from unknown values is nearly always the size of the job.
  const Count nodes = is_fixed ? topology.least_nodes : job.allocation.nodes;
  const Count each = topology.processes_per_node ? topology.processes_per_node : job.allocation.gpus_per_node;
  return nodes * each * Count(Number{1, marked(Mark::assumed, k_assumed_gpus)});
}

void check_job(const RuleInput& input, Findings& findings) {
  check_directives(input, findings);
  check_shell(input, findings);
  check_variables(input, findings);
  check_steps(input, findings);
  check_launches(input, findings);
}

}  // namespace gpuready::jobs
