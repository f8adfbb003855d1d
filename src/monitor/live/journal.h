#pragma once

#include "monitor/live/stall_verdict.h"

namespace gpuready::monitor {

// How a job's command ended.
enum class JobEnd { succeeded, failed, interrupted, stopped_for_hang };

// For a hang whose job has ended: without the fixes that need it to run.
report::FixValues ended_values(report::FixValues values);

// Keeps the verdicts on a running job over time. It decides which to tell at once, and which belong in the
// report at the end.
class Journal {
public:
  explicit Journal(double hang_after) : m_hang_after(hang_after) {}

  // Returns what to tell now.
  report::Report update(const JobState& job, double now);
  bool is_hung() const { return m_hang.has_value(); }
  bool is_hang_transient() const { return m_hang && m_hang->is_transient; }

  // `explained` is what the job's output showed, root cause first. The last stacks explain a time-out or a
  // cancellation.
  std::vector<report::Finding> conclude(std::vector<report::Finding> explained, JobEnd end) const;

private:
  struct Slowness {
    report::Finding finding;
    double seconds = 0;  // for which it has held
    double streak = 0;
    bool was_told = false;
  };

  void update_stall(const JobState& job, double seconds, report::Report& news);
  void update_slowness(const JobState& job, double seconds, report::Report& news);
  void note_pause(const report::Finding& finding, report::Report& news);
  static report::Finding as_pause(const Stall& hang);
  void end_hang();
  void explain_end(std::vector<report::Finding>& findings, JobEnd end) const;

  double m_hang_after;
  std::optional<double> m_last_time;
  // The hang that was told, until the job moves again.
  std::optional<Stall> m_hang;
  // The same by a shorter time, for a job that ends before it counts as hung.
  std::optional<Stall> m_recent_stall;
  double m_seconds_without_stall = 0;
  bool m_is_pausing = false;
  Strings m_last_places;
  std::vector<report::Finding> m_pauses;
  std::map<report::CauseId, Slowness> m_slowness;
  std::vector<report::Finding> m_latest_slowness;
  double m_judged_seconds = 0;
};

}  // namespace gpuready::monitor
