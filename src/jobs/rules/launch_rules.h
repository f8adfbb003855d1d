#pragma once

#include "jobs/rules/findings.h"
#include "jobs/topology.h"

namespace gpuready::jobs {

// A number of GPUs, and what limits it to that.
struct GpuLimit {
  Count count;
  std::string evidence;
  bool is_allocated = false;  // The job pays for them.
};

struct LaunchInput : RuleInput {
  const Launch& launch;
  Topology topology;

  // On each node, and what one launcher or task sees of them.
  GpuLimit node_gpus() const;
  GpuLimit visible_gpus() const;
  // What one launcher starts, and what all of them do together.
  Count processes_per_launcher() const;
  Count world_size() const;
};

// Each gives its first problem, since one mistake usually breaks several rules.
using LaunchRule = std::optional<Problem> (*)(const LaunchInput& input);

// command_rules.cpp
std::optional<Problem> check_launcher_line(const LaunchInput& input);
std::optional<Problem> check_launcher_variables(const LaunchInput& input);
std::optional<Problem> check_script_words(const LaunchInput& input);
std::optional<Problem> check_paths(const LaunchInput& input);
// process_rules.cpp
std::optional<Problem> check_launchers_per_node(const LaunchInput& input);
std::optional<Problem> check_node_count(const LaunchInput& input);
std::optional<Problem> check_process_count(const LaunchInput& input);
std::optional<Problem> check_host_list(const LaunchInput& input);
// partner_rules.cpp
// The launches that join each other, in order, as when a loop starts one on each node. Only the launch itself
// if it has no partners, and empty if they cannot all be known.
std::vector<const Launch*> find_partners(const LaunchInput& input);
std::optional<Problem> check_partners(const LaunchInput& input);
// task_rules.cpp
std::optional<Problem> check_direct_tasks(const LaunchInput& input);
std::optional<Problem> check_stated_counts(const LaunchInput& input);
// idle_rules.cpp
std::optional<Problem> check_idle_resources(const LaunchInput& input);
// rendezvous_rules.cpp
bool is_loopback(const Value& address);
std::string address_fix(const LaunchInput& input);
// The variable with a task's rank that `value` came from, if it was read before the tasks started.
std::optional<std::string> early_rank_variable(const Value& value, const Knowledge& knowledge);
std::optional<Problem> check_node_rank(const LaunchInput& input);
std::optional<Problem> check_meeting_place(const LaunchInput& input);
std::optional<Problem> check_port(const LaunchInput& input);
std::optional<Problem> check_shared_port(const LaunchInput& input);

// argument_rules.cpp
// A flag of the training script. Nothing if it is not given, or its value is unknown.
std::optional<bool> flag_value(const Option* flag);
std::optional<double> real_number(const Value& value);
// Whether the script's arguments are those of transformers' Trainer, or of Megatron.
bool uses_trainer(const LaunchInput& input);
bool uses_megatron(const Launch& launch);
std::vector<Problem> check_arguments(const LaunchInput& input);

// config_rules.cpp
void check_settings(const LaunchInput& input, Findings& findings);

}  // namespace gpuready::jobs
