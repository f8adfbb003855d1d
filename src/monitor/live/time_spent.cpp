#include "monitor/live/time_spent.h"

#include "monitor/live/descriptions.h"
#include "util/message.h"

namespace gpuready::monitor {
namespace {

constexpr double k_least_shown_share = 0.005;

}  // namespace

TimeSpent::Use TimeSpent::use_of(const RankSample& rank) {
  const Activity& activity = *rank.process.activity;
  switch (activity.wait) {
    case Wait::joining:
      return starting;
    case Wait::collective:
      return ranks;
    case Wait::backward:
      return is_waiting_for_ranks(rank) && !rank.uses_cuda ? ranks : backward;
    case Wait::gpu:
      return rank.uses_cuda ? gpu : code;
    default:
      break;
  }
  switch (activity.task) {
    case Task::loading:
    case Task::downloading:
    case Task::tokenising:
      return data;
    case Task::saving:
      return saving;
    case Task::compiling:
      return compiling;
    case Task::importing:
      return starting;
    default:
      return code;
  }
}

std::string TimeSpent::label_of(std::size_t use) {
  const std::array<std::string, use_count> labels{
      tr("Other code"),   tr("Backward pass"), tr("Waiting for the GPU"), tr("Waiting for other ranks"),
      tr("Getting data"), tr("Saving"),        tr("Compiling"),           tr("Importing and joining")};
  return labels.at(use);
}

void TimeSpent::add(const RankSample& rank, double time, double seconds) {
  if (rank.process.activity->stack.empty()) {
    return;
  }
  const Use current = use_of(rank);
  m_seconds += seconds;
  m_shares.at(current).seconds += seconds;
  for (std::size_t use = 0; use < use_count; ++use) {
    m_shares.at(use).history.add(time, use == current ? 100 : 0);
  }
  if (const auto place = place_of_work(rank)) {
    m_places.add(*place, seconds);
  }
}

std::optional<report::Section> TimeSpent::section() const {
  if (m_seconds == 0) {
    return std::nullopt;
  }
  report::Section section{tr("Where the time went")};
  const auto add_row = [&](double seconds, const std::string& text) {
    if (seconds >= k_least_shown_share * m_seconds) {
      section.rows.push_back({fmt::format("{:.0f}%", 100 * seconds / m_seconds), text});
    }
  };
  for (std::size_t use = 0; use < use_count; ++use) {
    add_row(m_shares.at(use).seconds, label_of(use));
  }
  for (const Place& place : m_places.longest(6)) {
    if (place.seconds >= k_least_shown_share * m_seconds) {
      section.drawing.push_back(
          fmt::format("{:3.0f}%  {}", 100 * place.seconds / m_seconds, place_text(place)));
    }
  }
  return section;
}

std::optional<report::Chart> TimeSpent::chart() const {
  report::Chart chart{tr("Where the time went"), "%", 100};
  for (std::size_t use = 0; use < use_count; ++use) {
    if (m_shares.at(use).seconds > k_least_shown_share * m_seconds) {
      chart.lines.push_back({label_of(use), m_shares.at(use).history.points()});
    }
  }
  return chart.lines.empty() ? std::nullopt : std::optional(chart);
}

}  // namespace gpuready::monitor
