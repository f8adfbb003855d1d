#pragma once

#include "catalog/catalog.h"
#include "monitor/live/job_state.h"

// When a launcher starts `gpuready run` on each node, they exchange their states through files in the user's
// cache folder. Clusters share home folders, only the user can read the files, and no port is opened.
namespace gpuready::monitor {

struct PeerGroup {
  // Nothing unless a launcher has started several. `attempt` counts the restarts.
  static std::optional<PeerGroup> of_this_process(const catalog::Catalog& catalog, int attempt);

  std::string folder;
  int attempt = 0;
  int index = 0;
  int count = 1;
  double interval = 1;  // between a node's writes
  // When this node first wrote, by the file server's clock. Older files are from an earlier job.
  double joined = 0;
  GPUREADY_FIELDS(folder, attempt, index, count, interval, joined)

  void write(const NodeState& state);
  // `own` with the states of the other nodes that have written.
  JobState read_job(NodeState own) const;
  void remove_if_all_ended(const JobState& job) const;
  // Removes the folders that killed and restarted jobs have left.
  void remove_old_folders() const;
};

// The node that reports for the job: of those that are still there, the one with the lowest rank.
int reporting_node(const JobState& job);

}  // namespace gpuready::monitor
