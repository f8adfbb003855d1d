// A model that is loaded again and again draws a staircase. So does one model that is loaded shard by shard,
// but that job then levels off and works; and each stair may itself be made of shards, so the coarsest
// staircase that fits is the one reported.
#include "monitor/growth.h"

#include <cmath>
#include <span>

#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

constexpr double k_smallest_step = 128 << 20;
constexpr double k_cuda_context = 1 << 30;

using Points = std::span<const UsagePoint>;

struct Plateau {
  double level = 0;
  double since = 0;
  double until = 0;
};

// The levels held for `dwell` seconds or more, from zero to the last.
std::vector<Plateau> plateaus_of(Points points, double dwell, double tolerance) {
  std::vector<Plateau> plateaus{{}};
  for (std::size_t begin = 0, end = 0; begin < points.size(); begin = end) {
    while (end < points.size() && std::abs(points[end].memory - points[begin].memory) <= tolerance) {
      ++end;
    }
    const Plateau found{points[end - 1].memory, points[begin].time, points[end - 1].time};
    if (std::abs(found.level - plateaus.back().level) <= tolerance) {
      plateaus.back().until = found.until;
    } else if (found.until - found.since >= dwell || end == points.size()) {
      plateaus.push_back(found);
    }
  }
  return plateaus;
}

struct Staircase {
  MemoryGrowth growth;
  double begun = 0;
  double ended = 0;
};

std::optional<Staircase> staircase_of(const std::vector<Plateau>& plateaus, double step) {
  Staircase stairs{{.peak = plateaus.back().level}};
  int single_steps = 0;
  double single_total = 0;
  double foot = 0;
  for (std::size_t i = 1; i < plateaus.size(); ++i) {
    const double rise = plateaus[i].level - plateaus[i - 1].level;
    // Two steps may fall between samples, and the first comes with CUDA's context.
    const double count = i == 1 && rise <= 1.12 * step + k_cuda_context ? 1 : std::round(rise / step);
    const double excess = rise - count * step;
    if (count >= 1 && count <= 2 && excess >= -0.12 * step &&
        excess <= 0.12 * step + (i == 1 ? k_cuda_context : 0)) {
      foot = stairs.growth.steps == 0 ? plateaus[i - 1].level : foot;
      stairs.begun = stairs.growth.steps == 0 ? plateaus[i].since : stairs.begun;
      stairs.ended = plateaus[i].since;
      stairs.growth.steps += static_cast<int>(count);
      single_steps += count == 1 ? 1 : 0;
      single_total += count == 1 && i > 1 ? rise : count == 1 ? step : 0;
    } else if (rise < -0.3 * step) {
      stairs = {{.peak = plateaus.back().level}};
      single_steps = 0;
      single_total = 0;
    }
  }
  const double climbed = stairs.growth.steps * step;
  if (single_steps < 3 || climbed < 0.7 * (stairs.growth.peak - foot) ||
      climbed < 0.25 * stairs.growth.peak) {
    return std::nullopt;
  }
  stairs.growth.step_size = single_total / single_steps;
  stairs.growth.seconds = stairs.ended - stairs.begun;
  return stairs;
}

std::optional<Staircase> find_staircase(Points points, double peak) {
  for (const double dwell : {600.0, 120.0, 30.0, 10.0, 3.0, 1.0, 0.4, 0.15, 0.06}) {
    const std::vector<Plateau> plateaus =
        plateaus_of(points, dwell, std::max(k_smallest_step / 4, peak * 0.002));
    std::vector<double> rises;
    for (std::size_t i = 1; i < plateaus.size(); ++i) {
      if (const double rise = plateaus[i].level - plateaus[i - 1].level; rise >= k_smallest_step) {
        rises.push_back(rise);
      }
    }
    std::sort(rises.begin(), rises.end());
    if (auto stairs = rises.empty() ? std::nullopt : staircase_of(plateaus, rises[rises.size() / 2])) {
      return stairs;
    }
  }
  return std::nullopt;
}

double mean_utilization(Points points, double since, double until) {
  double sum = 0;
  double samples = 0;
  for (const UsagePoint& point : points) {
    const double weight = point.time >= since && point.time <= until ? point.samples : 0;
    sum += point.utilization * weight;
    samples += weight;
  }
  return samples > 0 ? sum / samples : 0;
}

bool levelled_off(const Staircase& stairs, Points points) {
  const double pace = stairs.growth.seconds / (stairs.growth.steps - 1);
  const double afterwards = points.back().time - stairs.ended;
  const bool set_to_work = mean_utilization(points, stairs.ended, points.back().time) >
                           mean_utilization(points, stairs.begun, stairs.ended) + 15;
  return set_to_work || afterwards > std::max(3 * pace, stairs.growth.seconds);
}

// A job that worked for a while at one level and then met a large batch did not climb.
std::optional<MemoryGrowth> find_climb(Points points, double peak) {
  const auto foot = std::find_if(points.rbegin(), points.rend(),
                                 [&](const UsagePoint& point) { return point.memory < 0.2 * peak; });
  const Points climb = points.last(foot - points.rbegin());
  const auto top = std::find_if(climb.begin(), climb.end(),
                                [&](const UsagePoint& point) { return point.memory >= 0.97 * peak; });
  const double seconds = top->time - (foot == points.rend() ? 0 : foot->time);
  const bool rested = any(plateaus_of(climb, 0, peak * 0.03), [&](const Plateau& plateau) {
    return plateau.until - plateau.since > std::max(5.0, seconds / 2);
  });
  return rested ? std::nullopt : std::optional(MemoryGrowth{.seconds = seconds, .peak = peak});
}

}  // namespace

std::optional<MemoryGrowth> find_growth(const std::vector<UsagePoint>& history, double available,
                                        MemoryEnd end) {
  const auto highest =
      std::max_element(history.rbegin(), history.rend(),
                       [](const UsagePoint& a, const UsagePoint& b) { return a.memory < b.memory; });
  if (history.empty() || highest->memory < k_smallest_step) {
    return std::nullopt;
  }
  const double peak = highest->memory;
  const Points rising = Points(history).first(history.rend() - highest);
  const auto stairs = find_staircase(rising, peak);
  if (stairs &&
      (end == MemoryEnd::ran_out || (stairs->growth.steps >= 4 && !levelled_off(*stairs, history)))) {
    return stairs->growth;
  }
  return end == MemoryEnd::ran_out && peak >= 0.6 * available ? find_climb(rising, peak) : std::nullopt;
}

}  // namespace gpuready::monitor
