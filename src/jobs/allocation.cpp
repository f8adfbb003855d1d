#include "jobs/allocation.h"

#include "util/ranges.h"

namespace gpuready::jobs {
namespace {

constexpr std::int64_t k_largest_count = 1'000'000'000;

Count divided_up(const Count& a, const Count& b) {
  return a && b ? Count({(a->value + b->value - 1) / b->value, a->tags + b->tags}) : std::nullopt;
}

Count divided_evenly(const Count& a, const Count& b) {
  return a && b && a->value % b->value == 0 ? divided_up(a, b) : std::nullopt;
}

// "4" or "a100:4".
Count gpu_count(const Option* option) {
  if (option == nullptr || contains(option->value, ",")) {
    return std::nullopt;
  }
  return count_of(std::string_view(option->value).substr(option->value.rfind(':') + 1));
}

// "2", or "2-2".
Count node_count(const Option* option) {
  const Value value = option != nullptr ? option->value : "";
  const auto [least, most] = split_once(value, "-");
  return most.empty() || known(least) == known(most) ? count_of(Value(least) + tags_of(value)) : std::nullopt;
}

bool isolates_gpus(const Options& options) {
  return !options.has("gpu-bind") && !options.has("tres-bind") && !options.has("gres-flags");
}

// The name=value pairs of all -l options. A chunk of `select` has its pairs after colons.
std::map<std::string, Value> listed_resources(const Options& options) {
  std::map<std::string, Value> resources;
  for (const Option& option : options.given) {
    const Value list = option.name == "l" ? replace_all(option.value, ":", ",") : "";
    for (const std::string_view pair : split(list, ',')) {
      const auto [name, value] = split_once(pair, "=");
      resources[std::string(name)] = value;
    }
  }
  return resources;
}

}  // namespace

Count count_of(std::string_view value) {
  const auto number = known_integer(value);
  return number > 0 && number <= k_largest_count ? Count({*number, tags_of(value)}) : std::nullopt;
}

Count count_of(const Option* option) {
  return option != nullptr ? count_of(option->value) : std::nullopt;
}

Count operator*(const Count& a, const Count& b) {
  return a && b ? count_of(std::to_string(a->value * b->value) + a->tags + b->tags) : std::nullopt;
}

bool exceeds(const Count& count, std::int64_t limit) {
  return count && count->value > limit;
}

bool equals(const Count& count, std::int64_t value) {
  return count && count->value == value;
}

Count Placement::tasks_per_node() const {
  if (starter == Starter::mpirun && stated_tasks_per_node && exceeds(tasks, stated_tasks_per_node->value)) {
    return stated_tasks_per_node;
  }
  return tasks && nodes ? divided_up(tasks, nodes) : stated_tasks_per_node;
}

Count requested_gpus_per_node(const Options& options) {
  Count from_gres;
  if (const Option* gres = options.find("gres")) {
    const Value list = without_tags(gres->value);
    const auto entries = filtered(
        split(list, ','), [](std::string_view entry) { return entry == "gpu" || entry.starts_with("gpu:"); });
    if (entries.size() == 1) {
      // Without a count, as in gpu:a100, it is one.
      const std::string_view last = entries.front().substr(entries.front().rfind(':') + 1);
      const bool is_name = known(last) && !last.empty() && is_letter(last.front()) && !is_placeholder(last) &&
                           split(entries.front(), ':').size() < 3;
      from_gres = count_of(Value(is_name ? "1" : last) + tags_of(gres->value));
    }
  }
  const Count per_node = gpu_count(options.find("gpus-per-node"));
  if (from_gres && per_node && from_gres->value != per_node->value) {
    return std::nullopt;
  }
  return per_node ? per_node : from_gres;
}

Allocation slurm_allocation(const Options& options) {
  Allocation result{Scheduler::slurm, node_count(options.find("nodes")), count_of(options.find("ntasks")),
                    count_of(options.find("ntasks-per-node")), requested_gpus_per_node(options)};
  const Count total_gpus = gpu_count(options.find("gpus"));
  const Count gpus_per_task = gpu_count(options.find("gpus-per-task"));
  if (!options.has("nodes") && options.is_complete) {
    result.nodes = equals(result.tasks, 1) ? result.tasks : divided_up(result.tasks, result.tasks_per_node);
    // The command line may well give the nodes.
    if (equals(result.nodes, 1)) {
      result.nodes->tags += marked(Mark::assumed, k_assumed_directives);
    }
  }
  // Slurm gives up the nodes that would have no task.
  if (result.nodes && result.tasks && result.tasks->value < result.nodes->value) {
    result.nodes.reset();
  }
  if (!options.has("ntasks") && options.is_complete) {
    const bool has_one_each =
        !any(Strings{"ntasks-per-node", "ntasks-per-gpu", "ntasks-per-socket", "gpus-per-task"},
             [&](const std::string& name) { return options.has(name); });
    if (has_one_each) {
      result.tasks_per_node = Number{1};
    }
    result.tasks = result.nodes * result.tasks_per_node;
  }
  if (!result.gpus_per_node && !options.has("gres") && !options.has("gpus-per-node")) {
    result.gpus_per_node =
        divided_evenly(total_gpus ? total_gpus : gpus_per_task * result.tasks, result.nodes);
  }
  result.gpus_per_task = isolates_gpus(options) ? gpus_per_task : std::nullopt;
  result.is_array = options.has("array");
  const Option* exclusive = options.find("exclusive");
  result.has_whole_nodes = exclusive != nullptr && !has(Strings{"user", "mcs"}, known(exclusive->value));
  for (const char* name :
       {"nodes", "ntasks", "ntasks-per-node", "gres", "gpus", "gpus-per-node", "gpus-per-task"}) {
    if (const Option* option = options.find(name)) {
      result.requests.push_back(option->text());
    }
  }
  return result;
}

Allocation listed_allocation(Scheduler scheduler, const Options& options, const Knowledge& knowledge) {
  Allocation result{.scheduler = scheduler, .is_array = options.has("J") || options.has("t")};
  for (const Option& option : options.given) {
    if (option.name == "l" && !option.value.starts_with("walltime") && !option.value.starts_with("h_rt")) {
      result.requests.push_back(option.text());
    }
  }
  // Chunks of different kinds are not modelled.
  if (contains(join(result.requests, ""), "+")) {
    return result;
  }
  const auto resources = listed_resources(options);
  const auto count_named = [&](const std::string& name, const std::string& other_name) {
    return count_of(mapped_or(resources, resources.contains(name) ? name : other_name));
  };
  if (scheduler == Scheduler::pbs) {
    result.nodes = count_named("select", "nodes");
    result.tasks_per_node = count_named("mpiprocs", "ppn");
    result.gpus_per_node = count_named("ngpus", "gpus");
    // Small chunks may share a node.
    const Value place = mapped_or(resources, "place");
    if (exceeds(result.nodes, 1) && resources.contains("select") && !contains(place, "scatter") &&
        contains(place, "pack")) {
      result.nodes.reset();
      result.gpus_per_node.reset();
    } else if (exceeds(result.nodes, 1) && resources.contains("select") && !contains(place, "scatter") &&
               equals(result.gpus_per_node, 1)) {
      result.nodes->tags += marked(Mark::assumed, k_assumed_placement);
      result.gpus_per_node->tags += marked(Mark::assumed, k_assumed_placement);
    }
    const Option* queue = options.find("q");
    if (const int* gpus = queue != nullptr ? find_mapped(knowledge.node_resources, queue->value) : nullptr) {
      result.gpus_per_node = Number{*gpus};
      result.requests.push_back(queue->text());
    }
    result.tasks = result.nodes * result.tasks_per_node;
    return result;
  }
  for (const auto& [name, gpus] : knowledge.node_resources) {
    if (resources.contains(name)) {
      result.nodes = count_of(resources.at(name));
      result.gpus_per_node = Number{gpus};
      result.node_resource = name;
    }
  }
  // With a parallel environment, sites count GPUs for each slot or for each node.
  if (!result.gpus_per_node && !options.has("pe")) {
    result.gpus_per_node = count_named("gpu", "gpus");
  }
  return result;
}

Placement script_placement(const Allocation& allocation) {
  return {.nodes = Number{1}, .tasks = Number{1}, .gpus_per_node = allocation.gpus_per_node};
}

Placement srun_placement(const Options& options, const Allocation& allocation) {
  Placement result{Placement::Starter::srun, "srun"};
  const auto has_any = [&](const Strings& names) {
    return any(names, [&](const std::string& name) { return options.has(name); });
  };
  // Outside a job, srun makes an allocation of its own.
  const bool is_in_job = allocation.scheduler == Scheduler::slurm;
  const Allocation own = slurm_allocation(options);
  result.has_own_requests = !own.requests.empty();
  result.gpus_per_node = has_any({"gres", "gpus", "gpus-per-node", "gpus-per-task"})
                             ? own.gpus_per_node
                             : allocation.gpus_per_node;
  result.gpus_per_task = has_any({"gpus-per-task", "gpus-per-node", "gres"}) || !isolates_gpus(options)
                             ? own.gpus_per_task
                             : allocation.gpus_per_task;
  const bool names_other_job = options.has("jobid") && !label_of(options.find("jobid")->value, Mark::word);
  if (!options.is_complete || names_other_job || has_any({"het-group", "multi-prog", "ntasks-per-gpu"})) {
    result.gpus_per_task.reset();
    return result;
  }
  result.nodes = options.has("nodes") ? node_count(options.find("nodes")) : allocation.nodes;
  if (!options.has("nodes") && has_any({"nodelist", "exclude", "relative"})) {
    result.nodes.reset();
  }
  if (options.has("ntasks")) {
    result.tasks = own.tasks;
  } else if (options.has("ntasks-per-node")) {
    result.tasks = result.nodes * count_of(options.find("ntasks-per-node"));
  } else if (is_in_job &&
             (!options.has("nodes") || (result.nodes && equals(allocation.nodes, result.nodes->value)))) {
    result.tasks = allocation.tasks;
  }
  if (result.tasks && (equals(result.tasks, 1) || exceeds(result.nodes, result.tasks->value))) {
    result.nodes = result.tasks;
  }
  if (!options.has("ntasks") && !options.has("nodes") && !result.tasks && !allocation.tasks) {
    result.stated_tasks_per_node = options.has("ntasks-per-node") ? count_of(options.find("ntasks-per-node"))
                                                                  : allocation.tasks_per_node;
  }
  for (Count* count : {&result.nodes, &result.tasks, &result.stated_tasks_per_node}) {
    *count = *count * Count(Number{1, options.assumptions});
  }
  const bool has_all_nodes =
      result.nodes ? equals(allocation.nodes, result.nodes->value) : !options.has("nodes");
  result.covers_allocation =
      is_in_job && has_all_nodes && !has_any({"nodelist", "exclude", "relative", "distribution"});
  return result;
}

Placement mpirun_placement(const Options& options, const Allocation& allocation) {
  Placement result{Placement::Starter::mpirun, "mpirun"};
  result.gpus_per_node = allocation.gpus_per_node;
  if (has(options.rest, ":")) {
    return result;
  }
  // Unknown options are usually those of the network, but may place the tasks.
  if (!options.is_complete) {
    result.tasks = count_of(options.find("np"));
    return result;
  }
  Count per_node = options.has("pernode") ? Number{1} : count_of(options.find("npernode"));
  const Option* mapping = options.find("map-by");
  if (mapping != nullptr && matches_pattern("ppr:*:node*", without_tags(mapping->value))) {
    per_node = count_of(Value(split(mapping->value, ':')[1]) + tags_of(mapping->value));
  }
  result.tasks = count_of(options.find("np"));
  const bool fills_slots = !options.has("npernode") && !options.has("host") && !options.has("hostfile") &&
                           mapping == nullptr && allocation.tasks && allocation.tasks_per_node;
  if (per_node && options.has("np")) {
    result.nodes = divided_up(result.tasks, per_node);
  } else if (per_node && !options.has("host")) {
    result.nodes = allocation.nodes;
    result.tasks = per_node * result.nodes;
  } else if (equals(result.tasks, 1)) {
    result.nodes = result.tasks;
  } else if (fills_slots && (!options.has("np") || equals(result.tasks, allocation.tasks->value))) {
    result.tasks = allocation.tasks;
    result.nodes = allocation.nodes;
  } else if (equals(allocation.nodes, 1)) {
    result.nodes = allocation.nodes;
  } else if (fills_slots && result.tasks && exceeds(allocation.tasks, result.tasks->value)) {
    result.nodes = divided_up(result.tasks, allocation.tasks_per_node);
    result.nodes->tags += marked(Mark::assumed, k_assumed_placement);
  }
  if (per_node) {
    result.stated_tasks_per_node = per_node;
  } else if (const Count least = divided_up(result.tasks, allocation.nodes);
             !result.nodes && exceeds(least, 1)) {
    result.stated_tasks_per_node = least;
  }
  return result;
}

}  // namespace gpuready::jobs
