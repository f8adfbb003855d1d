#include "monitor/live/job_state.h"

#include <algorithm>

namespace gpuready::monitor {

std::vector<const RankState*> JobState::ranks() const {
  std::vector<const RankState*> found;
  for (const NodeState& node : nodes) {
    for (const RankState& rank : node.ranks) {
      found.push_back(&rank);
    }
  }
  std::stable_sort(found.begin(), found.end(),
                   [](const RankState* a, const RankState* b) { return a->rank < b->rank; });
  return found;
}

}  // namespace gpuready::monitor
