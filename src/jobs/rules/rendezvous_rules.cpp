// Whether the processes on different nodes can find each other. They need one address, one port and one id,
// and with a static rendezvous a different rank each.
#include "jobs/rules/launch_rules.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

using Starter = Placement::Starter;

// How sure it is that one command starts this run on several nodes. Nothing if it does not, or may not.
std::optional<Severity> spans_nodes(const LaunchInput& input) {
  const Placement& placement = input.launch.placement;
  const Topology& topology = input.topology;
  if (placement.starter == Starter::none || placement.starter == Starter::unknown ||
      equals(placement.nodes, 1) || equals(topology.most_nodes, 1) || topology.spreads_itself != false ||
      topology.is_standalone) {
    return std::nullopt;
  }
  if (input.launch.role == Role::python) {
    return exceeds(placement.nodes, 1) ? std::optional(Severity::error) : std::nullopt;
  }
  if (exceeds(topology.least_nodes, 1)) {
    return placement.nodes || placement.covers_allocation || placement.tasks ? Severity::error
                                                                             : Severity::warning;
  }
  // The script is written for any number of nodes.
  const bool is_general = label_of(topology.nodes.value, Mark::word) || exceeds(placement.nodes, 1);
  return is_general ? std::optional(Severity::warning) : std::nullopt;
}

Value span_tags(const LaunchInput& input) {
  return tags_of(input.topology.nodes.value) + input.launch.placement.nodes.value_or(Number()).tags;
}

std::optional<Problem> check_address(const LaunchInput& input, Severity severity) {
  const Given& address = input.topology.address;
  const Value value = without_tags(address.value);
  Problem problem{cause::launch_mismatch, severity,           "",
                  {address.evidence},     address_fix(input), address.value + span_tags(input)};
  if (is_loopback(value) || value == marked(Mark::own_host)) {
    problem.summary = tr("Each node looks for the others on itself, so they never meet.");
  } else if (is_empty(value) == true) {
    problem.summary = tr("The nodes are given no address at which to meet.");
    problem.evidence.push_back(why_empty(address.value).value_or(""));
  } else if (has_mark(value, Mark::node_list) || count_marks(value, Mark::host) > 1) {
    problem.summary = tr("The address is a list of all nodes, and not the name of one.");
  } else if (value == marked(Mark::inherited, "SLURM_SUBMIT_HOST") ||
             value == marked(Mark::inherited, "PBS_O_HOST")) {
    problem.summary = tr("The address is that of the login node, on which no rank runs.");
  } else if (label_of(value, Mark::host).value_or("0") != "0" && input.topology.is_static == true &&
             input.launch.placement.covers_allocation &&
             has(Values{marked(Mark::node_rank, "SLURM_NODEID"), marked(Mark::task_rank, "SLURM_PROCID")},
                 without_tags(input.topology.node_rank.value))) {
    problem.summary = tr("Rank 0 listens on the first node, and the address is that of another one.");
  } else {
    return std::nullopt;
  }
  return problem;
}

// A script that calls init_process_group() by itself reads the address from MASTER_ADDR.
std::optional<Problem> check_direct_address(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const CodeSigns& signs = input.knowledge.code;
  const bool needs_variable =
      launch.code_mentions(signs.joins_group) && !launch.code_mentions(signs.finds_own_peers);
  if (launch.state.exported_value("MASTER_ADDR")) {
    if (auto problem = check_address(input, needs_variable ? Severity::error : Severity::warning)) {
      return problem;
    }
  }
  const Value command = without_tags(join(launch.options.rest, " "));
  const auto is_lacking = [&](const std::string& name) {
    const Variable* variable = find_mapped(launch.state.variables, name);
    if (variable == nullptr) {
      return launch.code_mentions({"init_process_group"}) && needs_variable &&
             launch.placement.starter == Starter::srun;
    }
    // The script may get the value as an argument.
    const bool is_passed = variable->elements.empty()
                               ? has_mark(command, Mark::host)
                               : contains(command, without_tags(variable->elements.front()));
    return variable->origin && !variable->is_exported && !is_passed;
  };
  const Strings names = filtered(Strings{"MASTER_ADDR", "MASTER_PORT"}, is_lacking);
  if (names.empty() || launch.state.has_unread_settings || launch.placement.is_one_task_of_many) {
    return std::nullopt;
  }
  return Problem{cause::launch_mismatch,
                 Severity::warning,
                 tr("The tasks do not get {name}, so they do not know where to meet.", names.front()),
                 {},
                 tr("Put `export MASTER_ADDR=$(hostname) MASTER_PORT=29500` before this line."),
                 span_tags(input)};
}

std::optional<Problem> check_interface(const LaunchInput& input) {
  const Value name = input.launch.state.exported_value("NCCL_SOCKET_IFNAME").value_or("");
  if (known(name) != "lo" && known(name) != "=lo") {
    return std::nullopt;
  }
  // Independent tasks never use NCCL between nodes.
  return Problem{cause::launch_mismatch,
                 input.launch.role == Role::python ? Severity::warning : *spans_nodes(input),
                 tr("NCCL is told to use the loopback interface, which reaches no other node."),
                 {"NCCL_SOCKET_IFNAME=" + shown(name)},
                 tr("Remove NCCL_SOCKET_IFNAME, or name the interface of the cluster's network."),
                 name + span_tags(input)};
}

}  // namespace

std::string address_fix(const LaunchInput& input) {
  if (input.job.allocation.scheduler == Scheduler::none) {
    return tr("Give every node the address of the first one.");
  }
  return tr(
      "Use the first node's name: put `first=$(hostname)` in the batch script, before the launcher's line.");
}

bool is_loopback(const Value& address) {
  return matches_any({"localhost", "127.*", "0.0.0.0", "::1", "[::1]"}, known(address).value_or(""));
}

std::optional<std::string> early_rank_variable(const Value& value, const Knowledge& knowledge) {
  for (const Mark mark : {Mark::early, Mark::inherited, Mark::unset}) {
    auto name = label_of(value, mark);
    if (has(Strings{"SLURM_NODEID", "SLURM_PROCID", "SLURM_LOCALID"}, name) ||
        has(knowledge.mpi.ranks, name) || has(knowledge.mpi.local_ranks, name)) {
      return name;
    }
  }
  return std::nullopt;
}

std::optional<Problem> check_node_rank(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Topology& topology = input.topology;
  const Given& rank = topology.node_rank;
  if (topology.is_static != true || topology.is_standalone || topology.spreads_itself != false) {
    return std::nullopt;
  }
  const auto number = known_integer(rank.value);
  if (topology.most_nodes && number >= topology.most_nodes->value &&
      (launch.role == Role::torchrun || topology.most_nodes->value > 1)) {
    return Problem{cause::launch_mismatch,
                   Severity::error,
                   tr("The ranks of the nodes go from 0 to {last}, so there is no rank {rank}.",
                      topology.most_nodes->value - 1, *number),
                   {rank.evidence, topology.nodes.evidence},
                   tr("Number the nodes from 0."),
                   rank.value + topology.nodes.value};
  }
  const auto severity = spans_nodes(input);
  const auto early = early_rank_variable(rank.value, input.knowledge);
  const bool is_same =
      launch.placement.is_one_task_of_many
          ? rank.is_default || (number == 0 && known_integer(launch.state.value_of("SLURM_NODEID")) > 0)
          : number || early || label_of(rank.value, Mark::word).value_or("").starts_with("SLURM_") ||
                (!launch.placement.has_own_shell && !rank.evidence.empty());
  if (!severity || !is_same || differs_between_tasks(rank.value)) {
    return std::nullopt;
  }
  Problem problem{
      cause::launch_mismatch,
      *severity,
      tr("Every node is given the same rank, so they never meet."),
      {rank.evidence, why_empty(rank.value).value_or("")},
      tr("Add --rdzv_backend=c10d, which hands out the ranks by itself. torchrun then needs the address "
         "in --rdzv_endpoint."),
      span_tags(input) + (launch.placement.has_own_shell ? rank.value : "")};
  if (early) {
    problem.cause = cause::script_error;
    problem.summary =
        tr("${name} is replaced once, before {starter} starts the tasks. So every node gets the same "
           "rank, and they never meet.",
           *early, launch.placement.starter_name);
    problem.fix = tr(
        "Let each task replace it: write \\${name}, and run the command through `bash -c \"...\"`.", *early);
  }
  return problem;
}

std::optional<Problem> check_meeting_place(const LaunchInput& input) {
  const Launch& launch = input.launch;
  const Topology& topology = input.topology;
  const auto severity = spans_nodes(input);
  if (!severity) {
    // The user starts this script on each node. On one machine, several launchers can meet on localhost.
    const bool is_manual =
        launch.placement.starter == Starter::none && input.job.allocation.scheduler == Scheduler::none;
    const bool spans = is_manual && exceeds(topology.least_nodes, 1) && topology.spreads_itself == false &&
                       !topology.is_standalone && !launch.in_background && input.job.launches.size() == 1;
    return spans ? check_address(input, Severity::warning) : std::nullopt;
  }
  for (const Given* given : {&topology.port, &topology.run_id}) {
    const bool must_agree = given == &topology.port || topology.is_static == false;
    const bool is_own = has_mark(given->value, Mark::node_rank) || has_mark(given->value, Mark::task_rank) ||
                        has_mark(given->value, Mark::own_host);
    if (must_agree && is_own) {
      return Problem{cause::launch_mismatch,
                     *severity,
                     tr("Each node has another value here, so they never meet."),
                     {given->evidence},
                     tr("Give all nodes the same value, such as one derived from the job's id."),
                     span_tags(input)};
    }
    if (must_agree && has_mark(given->value, Mark::random)) {
      return Problem{cause::launch_mismatch,
                     *severity,
                     tr("Each node draws its own random number for this value, so they never meet."),
                     {given->evidence},
                     tr("Draw the number once in the batch script, or derive it from the job's id."),
                     span_tags(input)};
    }
  }
  auto problem = launch.role == Role::python ? check_direct_address(input) : check_address(input, *severity);
  return problem ? problem : check_interface(input);
}

std::optional<Problem> check_port(const LaunchInput& input) {
  constexpr std::int64_t k_first_user_port = 1024;
  constexpr std::int64_t k_last_port = 65535;
  const Launch& launch = input.launch;
  const Given& port = input.topology.port;
  const std::string text = known(port.value).value_or("");
  const auto number = parse_integer(trim(text));
  const bool is_direct = launch.role == Role::python;
  if (text.empty() || is_placeholder(text) || input.topology.is_standalone || contains(text, "]") ||
      (is_direct && launch.placement.starter == Starter::none)) {
    return std::nullopt;
  }
  Problem problem{cause::launch_mismatch,
                  is_direct ? Severity::warning : Severity::error,
                  tr("A port is a number up to 65535, so the processes cannot meet on this one."),
                  {port.evidence},
                  tr("Choose a port from 1024 to 65535, such as 29500."),
                  port.value};
  if (!number || *number > k_last_port) {
    return problem;
  }
  problem.severity = Severity::warning;
  if (*number == 0 && spans_nodes(input)) {
    problem.summary = tr("With port 0 the first node picks any free port, and the others cannot know which.");
    return problem;
  }
  problem.summary = tr("Only root may listen on a port below 1024.");
  return *number > 0 && *number < k_first_user_port && input.is_batch() ? std::optional(problem)
                                                                        : std::nullopt;
}

std::optional<Problem> check_shared_port(const LaunchInput& input) {
  const Launch& launch = input.launch;
  if (&launch == &input.job.launches.front() || launch.follows_wait || launch.role == Role::python) {
    return std::nullopt;
  }
  const Launch& previous = *(&launch - 1);
  const Topology other = topology_of(previous, input.job.allocation);
  const auto holds_port = [](const Launch& each, const Topology& topology) {
    // Without --master_port, newer versions of torchrun look for a free one.
    const bool is_fixed =
        each.role == Role::deepspeed ||
        (each.role == Role::torchrun && topology.is_static == true && !topology.is_standalone);
    return is_fixed && each.placement.starter == Starter::none && equals(topology.most_nodes, 1);
  };
  const auto port = known_integer(input.topology.port.value);
  if (!previous.in_background || !holds_port(previous, other) || !holds_port(launch, input.topology) ||
      port <= 0 || port != known_integer(other.port.value)) {
    return std::nullopt;
  }
  return Problem{
      cause::launch_mismatch,
      Severity::warning,
      tr("A launcher in the background may still hold port {port}, which this one needs too.", *port),
      {tr("the other one starts at {place}", short_place(previous.location))},
      tr("Give each one its own --master_port."),
      input.topology.port.value};
}

}  // namespace gpuready::jobs
