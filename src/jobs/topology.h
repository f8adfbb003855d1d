#pragma once

// The launchers have different options for the same few things. This is what they mean.

#include "jobs/job.h"

namespace gpuready::jobs {

// A value, and how the script gives it. It is unknown unless the script or a default does.
struct Given {
  Value value = marked(Mark::unknown);
  std::string evidence;
  bool is_default = false;
};

struct Topology {
  Given processes;  // on each node; for accelerate, as given for the whole job
  Count processes_per_node;
  bool uses_all_gpus = false;
  bool uses_gpus = true;
  Given nodes;
  Count least_nodes;
  Count most_nodes;
  Given node_rank;
  Given address;  // without the port
  Given port;
  Given run_id;
  // With a static rendezvous each node must be told its rank. Otherwise the rendezvous hands the ranks out.
  std::optional<bool> is_static;
  bool is_standalone = false;
  // Whether the launcher itself reaches the other nodes, as DeepSpeed's does over ssh.
  std::optional<bool> spreads_itself = false;
};

Topology topology_of(const Launch& launch, const Allocation& allocation);

// An option of accelerate's command line, or else the setting `key` of its config.
std::optional<Given> accelerate_value(const Launch& launch, const std::string& option,
                                      const std::string& key);
// As in "num_processes: 4 (launch.yaml:5)".
std::string cite(const Setting& setting);

}  // namespace gpuready::jobs
