#pragma once

#include <array>
#include <map>

#include "monitor/live/samples.h"

namespace gpuready::monitor {

// Seconds by line of the user's code, for a bounded number of lines.
class PlaceTimes {
public:
  void add(const Place& place, double seconds);
  void add(const PlaceTimes& other);
  std::vector<Place> longest(std::size_t count) const;

private:
  std::map<std::pair<int, std::string>, Place> m_places;
};

// Whether a rank is waiting for other ranks or its GPU. On the CPU, backward() also computes.
bool is_waiting_for_ranks(const RankSample& rank);
// The place in a busy worker of the loader, or else the rank's own.
std::optional<Place> place_of_work(const RankSample& rank);

// Sums one rank's samples into its Profile.
class Profiler {
public:
  // A single wait for other ranks that is longer than `pause_seconds` is a pause.
  explicit Profiler(double pause_seconds) : m_pause_seconds(pause_seconds) {}

  // `is_paused` says that some rank is in such a pause.
  void add(const RankSample& rank, double seconds, bool is_paused);
  void add_queued(double seconds) { m_windows.back().sums.queued_seconds += seconds; }
  bool is_in_pause() const { return m_windows.back().ranks.current > m_pause_seconds; }
  Profile profile() const;

private:
  // Separate waits of one kind. A new one starts when the fingerprint changes.
  struct Waits {
    void add(std::uint64_t next_fingerprint, double seconds, double pause_seconds);
    // Ends the current wait, unless the thread is only between two polls.
    void leave(std::uint64_t next_fingerprint, double pause_seconds) {
      add(next_fingerprint, 0, pause_seconds);
    }
    void end(double pause_seconds);
    void add_to(WaitTime& time, double pause_seconds) const;

    WaitTime ended;
    // The few longest of the others count as pauses too.
    std::array<double, 3> longest{};
    double current = 0;
    std::uint64_t fingerprint = 0;
  };

  struct Window {
    Profile sums;
    Waits ranks;
    Waits data;
    Waits blocked;
    PlaceTimes places;
    PlaceTimes data_places;
  };

  double m_pause_seconds;
  bool m_has_started = false;
  // The window that is being filled is the last.
  std::array<Window, 2> m_windows;
};

}  // namespace gpuready::monitor
