#include "monitor/live/profiler.h"

#include <numeric>

#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

constexpr double k_profile_window = 120;
// A loader's workers finish their batches together, so it is normal for its waits to be few and long.
constexpr double k_data_pause_factor = 6;
constexpr std::size_t k_most_places = 1000;
constexpr std::size_t k_places_in_profile = 8;

}  // namespace

void PlaceTimes::add(const Place& place, double seconds) {
  if (m_places.size() > k_most_places) {
    const double least = longest(k_most_places / 2).back().seconds;
    std::erase_if(m_places, [&](const auto& entry) { return entry.second.seconds <= least; });
  }
  const auto [entry, is_new] = m_places.try_emplace({place.frame.line, place.frame.file}, place);
  entry->second.seconds = (is_new ? 0 : entry->second.seconds) + seconds;
}

void PlaceTimes::add(const PlaceTimes& other) {
  for (const auto& [key, place] : other.m_places) {
    add(place, place.seconds);
  }
}

std::vector<Place> PlaceTimes::longest(std::size_t count) const {
  std::vector<const Place*> places = mapped(m_places, [](const auto& entry) { return &entry.second; });
  std::stable_sort(places.begin(), places.end(),
                   [](const Place* a, const Place* b) { return a->seconds > b->seconds; });
  places.resize(std::min(count, places.size()));
  return mapped(places, [](const Place* place) { return *place; });
}

bool is_waiting_for_ranks(const RankSample& rank) {
  const Wait wait = rank.process.activity->wait;
  return is_wait_for_ranks(wait) &&
         (wait != Wait::backward || rank.uses_cuda || rank.process.state != RunState::running);
}

std::optional<Place> place_of_work(const RankSample& rank) {
  const auto busy = filtered(rank.workers, [](const ProcessSample& worker) {
    return worker.activity->place && !worker.activity->is_idle_worker;
  });
  // Any one of them is a fair sample.
  return busy.empty() ? rank.process.activity->place
                      : busy[(rank.process.activity->batch_fingerprint >> 32) % busy.size()].activity->place;
}

void Profiler::Waits::add(std::uint64_t next_fingerprint, double seconds, double pause_seconds) {
  if (std::exchange(fingerprint, next_fingerprint) != next_fingerprint) {
    end(pause_seconds);
  }
  current += seconds;
}

void Profiler::Waits::end(double pause_seconds) {
  const double seconds = std::exchange(current, 0);
  ended.seconds += seconds;
  if (seconds > pause_seconds) {
    ended.pause_seconds += seconds;
  } else if (seconds > 0) {
    ++ended.count;
    double& shortest = *std::min_element(longest.begin(), longest.end());
    shortest = std::max(shortest, seconds);
  }
}

void Profiler::Waits::add_to(WaitTime& time, double pause_seconds) const {
  Waits closed = *this;
  closed.end(pause_seconds);
  time.seconds += closed.ended.seconds;
  time.pause_seconds +=
      std::accumulate(closed.longest.begin(), closed.longest.end(), closed.ended.pause_seconds);
  time.count += closed.ended.count;
}

void Profiler::add(const RankSample& rank, double seconds, bool is_paused) {
  const Activity& activity = *rank.process.activity;
  const bool waits = is_waiting_for_ranks(rank);
  const bool loads = !waits && activity.task == Task::loading;
  // What came before the first sign of training is the job's start. A rank that never waits shows no such
  // sign.
  if (!m_has_started && (loads || (is_wait_for_ranks(activity.wait) && activity.wait != Wait::joining))) {
    m_has_started = true;
    m_windows = {};
  }
  if (activity.task == Task::importing || activity.wait == Wait::joining) {
    return;
  }
  if (m_windows.back().sums.seconds > k_profile_window) {
    m_windows.front() = std::exchange(m_windows.back(), Window());
  }
  Window& window = m_windows.back();
  window.sums.seconds += seconds;
  if (waits) {
    window.ranks.add(activity.fingerprint, seconds, m_pause_seconds);
  } else {
    window.ranks.leave(activity.fingerprint, m_pause_seconds);
  }
  if (loads) {
    window.data.add(activity.batch_fingerprint, seconds, k_data_pause_factor * m_pause_seconds);
    window.sums.has_workers |= activity.wait == Wait::workers;
  } else {
    window.data.end(k_data_pause_factor * m_pause_seconds);
  }
  const auto place = place_of_work(rank);
  if (loads && place) {
    window.data_places.add(*place, seconds);
  }
  if (waits || is_paused) {
    return;
  }
  if (activity.task == Task::saving || activity.task == Task::compiling) {
    window.sums.chore_seconds += seconds;
    return;
  }
  if (rank.process.state == RunState::running) {
    window.blocked.leave(activity.fingerprint, m_pause_seconds);
  } else {
    window.blocked.add(activity.fingerprint, seconds, m_pause_seconds);
  }
  if (place) {
    window.places.add(*place, seconds);
  }
}

Profile Profiler::profile() const {
  Profile total;
  PlaceTimes places;
  PlaceTimes data_places;
  for (const Window& window : m_windows) {
    total.seconds += window.sums.seconds;
    window.blocked.add_to(total.blocked, m_pause_seconds);
    total.chore_seconds += window.sums.chore_seconds;
    total.queued_seconds += window.sums.queued_seconds;
    total.has_workers |= window.sums.has_workers;
    window.ranks.add_to(total.for_ranks, m_pause_seconds);
    window.data.add_to(total.for_data, k_data_pause_factor * m_pause_seconds);
    places.add(window.places);
    data_places.add(window.data_places);
  }
  total.places = places.longest(k_places_in_profile);
  total.data_places = data_places.longest(k_places_in_profile);
  return total;
}

}  // namespace gpuready::monitor
