#pragma once

#include <vector>

#include "selftest/knowledge.h"
#include "util/result.h"

namespace gpuready::selftest {

// What the variables of a launcher, such as srun or torchrun, say about this process and the other ranks.
struct LaunchInfo {
  std::string launcher;
  int rank = 0;
  int size = 1;
  // The same on all ranks of the job. Other users may know it.
  std::string identity;
  // The launcher's own random key for this job, if it makes one.
  std::optional<std::string> secret;
  bool has_one_host = false;
  // Rank 0 listens on one of these hosts, at one of these ports.
  Strings rendezvous_hosts;
  std::vector<int> ports;
  // Every host of the job, if the scheduler lists them.
  Strings all_hosts;
};

// Without a launcher, the size is 1. `rendezvous` is the user's HOST[:PORT].
Result<LaunchInfo> find_launch(const Knowledge& data, const std::optional<std::string>& rendezvous);

// Expands a Slurm host list, such as "a[01-03,7],b".
Strings expand_host_list(std::string_view list);

}  // namespace gpuready::selftest
