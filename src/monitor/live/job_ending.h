#pragma once

#include "monitor/live/rank_sampler.h"
#include "report/report.h"

// Ending a job's processes. This happens only under --on-hang stop or --restarts.
namespace gpuready::monitor {

// Asks processes to end, and kills those that have not after a grace period.
class Terminator {
public:
  // Call it again and again, with the processes that are left.
  void update(const std::vector<ProcessStatus>& processes);

private:
  std::optional<double> m_first_time;
  std::set<int> m_asked;
};

enum class Leftovers { named, ended, all_ended };

// Call this when the job's command has ended. It gives the ranks that are left a moment to end by themselves.
// `all_ended` is for a job that is being stopped, and covers every process.
std::optional<report::Finding> handle_leftovers(RankSampler& sampler, Terminator& terminator,
                                                Leftovers treatment, const std::string& host);

}  // namespace gpuready::monitor
