#pragma once

#include "monitor/live/history.h"
#include "monitor/live/live_options.h"
#include "monitor/live/rank_sampler.h"
#include "report/report.h"

namespace gpuready::monitor {

// The signals that --warn-signal may name, without "SIG".
const std::map<std::string, int>& warning_signals();

// Sends the signal of --warn-before. A launcher dies of such a signal, or kills its ranks soon after it, so
// it goes to the ranks themselves. It would kill a rank that does not catch it, so such a rank gets none.
class DeadlineWarner {
public:
  // This may ask the scheduler, and take a few seconds.
  DeadlineWarner(const LiveOptions& options, const LiveKnowledge& knowledge);

  // Call it after each scan. Returns what there is to tell, once.
  std::optional<report::Report> update(const RankSampler& sampler, int root, const History& history);
  bool is_due() const;
  // For the report at the end.
  void add_outcome(report::Report& report) const;

private:
  std::string signal_name() const;

  const LiveKnowledge& m_knowledge;
  int m_signal;
  // In seconds since 1970.
  std::optional<double> m_deadline;
  double m_due = 0;
  double m_start;
  bool m_has_told_unknown = false;
  std::set<int> m_signalled;
  std::optional<report::Finding> m_unhandled;
};

}  // namespace gpuready::monitor
