#include "jobs/topology.h"

#include "jobs/jobs.h"
#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

std::optional<Given> from_option(const Launch& launch, const std::string& name) {
  const Option* option = launch.options.find(name);
  return option != nullptr ? std::optional(Given{option->value, option->text()}) : std::nullopt;
}

Given by_default(const Launch& launch, const std::string& name, const Value& value) {
  if (!launch.options.is_complete) {
    return {};
  }
  return {value, tr("--{option} is not given, and is {value} by default", name, shown(value)), true};
}

// torchrun takes the default of each option from a variable, such as PET_NNODES.
Given torchrun_value(const Launch& launch, const std::string& name, const Value& fallback) {
  if (const auto given = from_option(launch, name)) {
    return *given;
  }
  for (const auto& [variable, unused] : launch.state.variables) {
    const bool is_default = variable.starts_with("PET_") && lower(variable) == "pet_" + name;
    if (const auto value = is_default ? launch.state.exported_value(variable) : std::nullopt) {
      return {*value, variable + "=" + shown(*value)};
    }
  }
  return by_default(launch, name, fallback);
}

void set_nodes(Topology& topology, Given nodes) {
  const Value tags = tags_of(nodes.value);
  const auto [least, most] = split_once(nodes.value, ":");
  topology.least_nodes = count_of(Value(least) + tags);
  topology.most_nodes = most.empty() ? topology.least_nodes : count_of(Value(most) + tags);
  topology.nodes = std::move(nodes);
}

Topology torchrun_topology(const Launch& launch) {
  Topology result{torchrun_value(launch, "nproc_per_node", "1")};
  result.processes_per_node = count_of(result.processes.value);
  result.uses_all_gpus = known(result.processes.value) == "gpu" || known(result.processes.value) == "auto";
  set_nodes(result, torchrun_value(launch, "nnodes", "1"));
  result.node_rank = torchrun_value(launch, "node_rank", "0");
  result.run_id = torchrun_value(launch, "rdzv_id", "none");
  result.is_standalone = launch.options.has("standalone");
  if (const auto backend = known(torchrun_value(launch, "rdzv_backend", "static").value)) {
    result.is_static = backend == "static";
  }
  const Given endpoint = torchrun_value(launch, "rdzv_endpoint", "");
  // torchtune's launcher works alone unless it is given an endpoint.
  result.is_standalone =
      result.is_standalone || (launch.name == "tune run" && is_empty(endpoint.value) == true);
  if (is_empty(endpoint.value) != true) {
    const std::size_t colon = endpoint.value.rfind(':');
    result.address = {endpoint.value.substr(0, colon) + tags_of(endpoint.value), endpoint.evidence};
    result.port = {colon == Value::npos ? marked(Mark::unknown) : endpoint.value.substr(colon + 1),
                   endpoint.evidence};
  } else if (result.is_static == true) {
    result.address = torchrun_value(launch, "master_addr", "127.0.0.1");
    result.port = torchrun_value(launch, "master_port", "29500");
  } else if (result.is_static == false) {
    result.address = {"localhost" + tags_of(endpoint.value),
                      tr("--rdzv_endpoint is not given, and this backend does not use --master_addr"), true};
  }
  return result;
}

Topology accelerate_topology(const Launch& launch, const Allocation& allocation) {
  const Options& options = launch.options;
  // Without --config_file, accelerate reads a file in the user's home, which the job may or may not have.
  const bool has_unread_file = options.has("config_file") && !launch.accelerate_file;
  const Value doubt = options.has("config_file") ? "" : marked(Mark::assumed, k_assumed_file);
  const auto value_of = [&](const std::string& name, const Value& fallback) {
    const auto given = accelerate_value(launch, name, name);
    return given.value_or(has_unread_file ? Given() : by_default(launch, name, fallback));
  };
  Topology result{accelerate_value(launch, "num_processes", "num_processes").value_or(Given())};
  set_nodes(result, value_of("num_machines", allocation.scheduler == Scheduler::none ? "1" + doubt : "1"));
  const Count total = count_of(result.processes.value);
  if (total && result.least_nodes) {
    result.processes_per_node = count_of(std::to_string(total->value / result.least_nodes->value) +
                                         total->tags + result.least_nodes->tags);
  }
  result.node_rank = value_of("machine_rank", "0");
  result.address = value_of("main_process_ip", doubt);
  result.port = value_of("main_process_port", "29500" + doubt);
  const auto backend = accelerate_value(launch, "rdzv_backend", "rdzv_backend");
  if (backend ? known(backend->value).has_value() : options.is_complete) {
    result.is_static = !backend || known(backend->value) == "static";
  }
  const auto type = known(accelerate_value(launch, "", "distributed_type").value_or(Given()).value);
  result.uses_gpus =
      !options.has("cpu") && !options.has("tpu") && !has(Strings{"MULTI_CPU", "XLA", "TPU"}, type);
  const bool has_own_type =
      options.has("multi_gpu") || options.has("use_fsdp") || options.has("use_megatron_lm");
  if (options.has("use_deepspeed") || (!has_own_type && type == "DEEPSPEED")) {
    const auto starter = accelerate_value(launch, "deepspeed_multinode_launcher",
                                          "deepspeed_config.deepspeed_multinode_launcher");
    const auto name = starter ? known(starter->value) : "pdsh";
    if (name && (starter || (options.is_complete && !has_unread_file))) {
      result.spreads_itself = name != "standard" && name != "nossh" && !equals(result.most_nodes, 1);
    } else {
      result.spreads_itself.reset();
    }
  } else if (!has_own_type && !type && launch.placement.starter == Placement::Starter::none &&
             has_unread_file && !options.has("machine_rank")) {
    result.spreads_itself.reset();
  }
  return result;
}

Topology deepspeed_topology(const Launch& launch) {
  const Options& options = launch.options;
  Topology result{from_option(launch, "num_gpus").value_or(Given())};
  result.processes_per_node = count_of(result.processes.value);
  result.uses_all_gpus =
      options.is_complete && !options.has("num_gpus") && !options.has("include") && !options.has("exclude");
  const auto included = from_option(launch, "include");
  if (const auto list = included ? known(included->value) : std::nullopt;
      list && contains(*list, ":") && !contains(*list, "@")) {
    result.processes = *included;
    result.processes_per_node = count_of(std::to_string(split(*list, ',').size()) + tags_of(included->value));
  }
  const bool has_hosts = options.has("hostfile") || !options.is_complete;
  set_nodes(
      result,
      from_option(launch, "num_nodes").value_or(has_hosts ? Given() : by_default(launch, "num_nodes", "1")));
  result.spreads_itself = options.has("hostfile") && !options.has("no_ssh") && !equals(result.most_nodes, 1);
  if (!options.is_complete) {
    result.spreads_itself.reset();
  }
  result.port = from_option(launch, "master_port").value_or(by_default(launch, "master_port", "29500"));
  if (options.has("no_ssh")) {
    result.is_static = true;
    result.node_rank = from_option(launch, "node_rank").value_or(Given());
    result.address = from_option(launch, "master_addr").value_or(Given());
  }
  return result;
}

// Each task is one process, which reads the meeting place from its variables.
Topology direct_topology(const Launch& launch) {
  const auto from_variable = [&](const std::string& name) {
    const auto value = launch.state.exported_value(name);
    return value ? Given{*value, name + "=" + shown(*value)} : Given();
  };
  return {.address = from_variable("MASTER_ADDR"), .port = from_variable("MASTER_PORT")};
}

}  // namespace

std::string cite(const Setting& setting) {
  return tr("{setting} ({place})", setting.text(), short_place(setting.location));
}

std::optional<Given> accelerate_value(const Launch& launch, const std::string& option,
                                      const std::string& key) {
  if (auto given = from_option(launch, option)) {
    return given;
  }
  const Setting* setting = launch.accelerate_file ? launch.accelerate_file->find(key) : nullptr;
  if (setting == nullptr) {
    return std::nullopt;
  }
  // An unknown part of the command line may replace the setting.
  if (!launch.options.is_complete && !option.empty()) {
    return Given();
  }
  return Given{setting->value + launch.accelerate_file->tags, cite(*setting)};
}

Topology topology_of(const Launch& launch, const Allocation& allocation) {
  if (launch.role == Role::torchrun) {
    return torchrun_topology(launch);
  }
  if (launch.role == Role::accelerate) {
    return accelerate_topology(launch, allocation);
  }
  return launch.role == Role::deepspeed ? deepspeed_topology(launch) : direct_topology(launch);
}

}  // namespace gpuready::jobs
