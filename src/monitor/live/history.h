#pragma once

#include <deque>
#include <set>

#include "monitor/live/time_spent.h"

namespace gpuready::monitor {

// How long one process has stood at one place.
class StillTracker {
public:
  // Returns whether the process has moved on.
  bool add(const ProcessSample& sample, double seconds);
  ProcessState state() const;
  double seconds() const { return m_seconds; }
  void restart_clock() { m_seconds = 0; }
  const Activity& activity() const { return *m_typical.activity; }
  bool has_sample() const { return m_typical.activity != nullptr; }

private:
  // Of the samples at this place, the one that says best what it waits for.
  ProcessSample m_typical;
  RunState m_state = RunState::running;
  std::set<int> m_lines;
  double m_seconds = 0;
};

// Adds up the samples of one node, in bounded memory.
class History {
public:
  History(double start, double hang_after) : m_start(start), m_hang_after(hang_after), m_last_time(start) {}

  void add(const JobSample& sample);
  // Only the members that come from the ranks are set.
  NodeState state(const std::string& host) const;
  double longest_still() const;
  void forget_stillness();
  double training_seconds() const { return m_training_seconds; }
  bool is_importing() const;
  bool has_saved() const { return m_has_saved; }
  const TimeSpent& time_spent() const { return m_time_spent; }

private:
  // The counters at one scan, and what the samples since the scan before it showed.
  struct Interval {
    Counters counters;
    double seconds = 0;
    double running_seconds = 0;
    bool has_run = false;
  };

  struct Rank {
    int number = 0;
    bool is_launched = false;
    bool uses_cuda = false;
    std::optional<double> ended_at;
    StillTracker own;
    std::map<int, StillTracker> workers;
    Interval filling;
    std::deque<Interval> intervals;
    std::map<std::pair<int, std::string>, int> visits;
    Profiler profiler{0};
  };

  void update_membership(const JobSample& sample);
  void add_rank(Rank& rank, const RankSample& sample, double seconds, bool is_paused);
  void add_counters(Rank& rank, const Counters& counters);
  void judge_effort(const Rank& rank, RankState& state) const;

  double m_start;
  double m_hang_after;
  double m_last_time;
  std::map<int, Rank> m_ranks;  // by process id
  std::optional<int> m_world_size;
  std::optional<int> m_local_size;
  CpuUse m_cpus;
  bool m_counts_cpus = false;
  // Sums in which the past fades. Each rank adds its own.
  double m_cpu_seconds = 0;
  double m_running_seconds = 0;
  double m_queued_seconds = 0;
  double m_training_seconds = 0;
  bool m_has_saved = false;
  TimeSpent m_time_spent;
};

}  // namespace gpuready::monitor
