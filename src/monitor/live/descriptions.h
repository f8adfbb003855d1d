#pragma once

#include "monitor/live/job_state.h"
#include "report/report.h"

// Words for ranks and their stacks.
namespace gpuready::monitor {

using RankList = std::vector<const RankState*>;

// "0, 1 and 4-7"
std::string numbers_text(std::vector<int> numbers);
std::vector<int> numbers_of(const RankList& ranks);
// "rank 2", or "rank 2 on node7" in a job on several machines.
std::string subject_of(const RankList& ranks, const JobState& job);
// "train.py:88 in main: `loss.backward()`"
std::string place_text(const Place& place);
report::Location location_of(const Place& place);
// The innermost frame of the user's code, in its worker if it waits for one. Without any, the innermost
// frame.
std::optional<Place> place_of(const RankState& rank);
// Ranks that are in the same state at the same lines, in the order of their numbers.
std::vector<RankList> group_by_place(const RankList& ranks);
// A sentence for each such group.
Strings describe_places(const RankList& ranks);
// The calls that led to the rank's place, innermost first.
Strings describe_stack(const RankState& rank);

}  // namespace gpuready::monitor
