// A run whose launchers are started by several commands, as by a loop of `ssh $node torchrun ... &` or of
// `srun --nodes 1`. No command is wrong by itself, so they are judged together.
#include "jobs/rules/launch_rules.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using Starter = Placement::Starter;

bool runs_beside_others(const Launch& launch) {
  return launch.in_background || launch.placement.starter == Starter::remote;
}

Problem partner_problem(const LaunchInput& input, std::string summary, std::string fix) {
  return {cause::launch_mismatch,          Severity::error, std::move(summary),
          {input.topology.nodes.evidence}, std::move(fix),  tags_of(input.topology.nodes.value)};
}

// `earlier` is a partner that has started before this launch.
std::optional<Problem> check_pair(const LaunchInput& input, const Launch& earlier) {
  const Topology& own = input.topology;
  const Topology other = topology_of(earlier, input.job.allocation);
  const auto rank = known_integer(own.node_rank.value);
  if (own.is_static == true && other.is_static == true && rank &&
      rank == known_integer(other.node_rank.value)) {
    Problem problem =
        partner_problem(input, tr("Two nodes are given the rank {rank}, so they never meet.", *rank),
                        tr("Number the nodes from 0."));
    problem.evidence = {own.node_rank.evidence};
    problem.basis += own.node_rank.value + other.node_rank.value;
    return problem;
  }
  const Starter starter = input.launch.placement.starter;
  const bool are_apart = exceeds(input.job.allocation.nodes, 1) &&
                         (starter != Starter::none || earlier.placement.starter != Starter::none);
  const auto host = label_of(own.address.value, Mark::host);
  const auto other_host = label_of(other.address.value, Mark::host);
  // The node that listens may well call itself localhost.
  if (are_apart && ((is_loopback(own.address.value) && is_loopback(other.address.value)) ||
                    (host && other_host && host != other_host))) {
    Problem problem = partner_problem(
        input, tr("Each node looks for the others on itself, so they never meet."), address_fix(input));
    problem.evidence = {own.address.evidence};
    problem.basis += own.address.value + other.address.value;
    return problem;
  }
  return std::nullopt;
}

// What is wrong with the partners as a whole.
std::optional<Problem> check_whole_run(const LaunchInput& input, const std::vector<const Launch*>& partners) {
  const std::int64_t wanted = input.topology.least_nodes->value;
  const Count& allocated = input.job.allocation.nodes;
  Number started;
  for (const Launch* partner : partners) {
    started.value += partner->placement.tasks->value;
  }
  if (allocated && started.value % wanted != 0) {
    Problem problem = partner_problem(
        input,
        tr("{launcher} is told to expect {wanted} nodes, and the script starts it {count} times.",
           input.launch.name, wanted, started.value),
        tr("Start one launcher on each node."));
    problem.basis += allocated->tags;
    return problem;
  }
  const bool are_local =
      all(partners, [](const Launch* partner) { return partner->placement.starter == Starter::none; });
  if (are_local && exceeds(allocated, 1)) {
    Problem problem = partner_problem(input, tr("All these launchers start on the job's first node."),
                                      tr("Start one on each node, with srun, mpirun or ssh."));
    problem.severity = Severity::warning;
    return problem;
  }
  return std::nullopt;
}

}  // namespace

std::vector<const Launch*> find_partners(const LaunchInput& input) {
  const Job& job = input.job;
  const Launch& launch = input.launch;
  const Count& wanted = input.topology.least_nodes;
  if (job.has_remote_commands || job.allocation.is_array || job.log.is_exhausted() || !wanted) {
    return {};
  }
  std::vector<const Launch*> partners;
  bool are_joined = false;
  for (const Launch& other : job.launches) {
    const Placement& placement = other.placement;
    const Count nodes = topology_of(other, job.allocation).least_nodes;
    const bool may_overlap = runs_beside_others(launch) || runs_beside_others(other);
    // A script on another node may start a launcher there.
    const bool is_unclear = other.role == Role::python
                                ? placement.starter != Starter::none && runs_beside_others(other)
                                : !nodes || !placement.tasks || other.is_repeated ||
                                      (other.is_conditional && job.launches.size() > 1);
    if (is_unclear && may_overlap) {
      return {};
    }
    if (equals(nodes, wanted->value) && placement.tasks && placement.tasks->value < wanted->value) {
      partners.push_back(&other);
      are_joined =
          are_joined || may_overlap ||
          (placement.starter == Starter::srun && !placement.covers_allocation && !other.is_conditional);
    }
  }
  return are_joined && has(partners, &launch) ? partners : std::vector{&launch};
}

std::optional<Problem> check_partners(const LaunchInput& input) {
  const Topology& topology = input.topology;
  const Count& tasks = input.launch.placement.tasks;
  if (!tasks || !exceeds(topology.least_nodes, tasks->value) || topology.spreads_itself != false ||
      !equals(topology.most_nodes, topology.least_nodes->value)) {
    return std::nullopt;
  }
  const auto partners = find_partners(input);
  if (partners.size() < 2) {
    return std::nullopt;
  }
  if (auto problem = check_whole_run(input, partners)) {
    return partners.front() == &input.launch ? problem : std::nullopt;
  }
  // A sweep starts one run after another.
  std::vector<const Launch*> run;
  std::int64_t started = 0;
  for (const Launch* partner : partners) {
    started += partner->placement.tasks->value;
    const bool is_last = started % topology.least_nodes->value == 0;
    if (partner != &input.launch) {
      run.push_back(partner);
      run.resize(is_last ? 0 : run.size());
    } else if (!is_last && !partner->in_background && partner != partners.back()) {
      return partner_problem(
          input,
          tr("This launcher waits for the other nodes, and the script starts them only after it has ended."),
          tr("End this command with &, and add a line with `wait` after the last one."));
    } else {
      break;
    }
  }
  for (const Launch* earlier : run) {
    if (auto problem = check_pair(input, *earlier)) {
      return problem;
    }
  }
  return std::nullopt;
}

}  // namespace gpuready::jobs
