#pragma once

#include "monitor/live/knowledge.h"
#include "monitor/live/processes.h"

namespace gpuready::monitor {

// What is known of one of a job's processes.
struct ProcessFacts {
  int pid = 0;
  int parent = 0;
  bool is_python = false;
  bool is_known_launcher = false;  // by its command line
  // Only those that give ranks and sizes. Nothing if they may not be read.
  std::optional<Variables> variables;
  // Its stack has shown that it trains, or that it serves another process.
  bool trains = false;
  bool is_worker = false;
  // These two are kept from one call of assign_ranks() to the next.
  bool is_launcher = false;
  std::optional<int> launched_as;
};

struct RankRole {
  int pid = 0;
  int rank = 0;
  bool is_launched = false;
  bool trains = false;
};

// Tells the ranks from their launchers, wrappers and workers. Parents must come before their children.
std::vector<RankRole> assign_ranks(const std::vector<ProcessFacts*>& processes,
                                   const LiveKnowledge& knowledge);

// The number in the first of these variables that has one.
std::optional<int> first_number(const Variables& variables, const Strings& names);

}  // namespace gpuready::monitor
