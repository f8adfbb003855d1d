// A job that loads a model again and again makes its memory rise in equal steps: a staircase. One model that
// is loaded shard by shard does so too, but then memory levels off and the GPU starts to work. Each step may
// itself consist of shards, so long plateaus are tried first, and the coarsest staircase is reported.
#include "monitor/memory_growth.h"

#include <cmath>
#include <span>

#include "util/ranges.h"

namespace gpuready::monitor {
namespace {
constexpr double k_min_step = 128 << 20;
constexpr double k_cuda_context = 1 << 30;

using Points = std::span<const UsagePoint>;

struct Plateau {
  double level = 0;
  double since = 0;
  double until = 0;
};

// The levels held for `min_seconds` or more, from zero to the last.
std::vector<Plateau> plateaus_of(Points points, double min_seconds, double tolerance) {
  std::vector<Plateau> plateaus{{}};
  for (std::size_t begin = 0, end = 0; begin < points.size(); begin = end) {
    while (end < points.size() && std::abs(points[end].memory - points[begin].memory) <= tolerance) {
      ++end;
    }
    const Plateau found{points[end - 1].memory, points[begin].time, points[end - 1].time};
    if (std::abs(found.level - plateaus.back().level) <= tolerance) {
      plateaus.back().until = found.until;
    } else if (found.until - found.since >= min_seconds || end == points.size()) {
      plateaus.push_back(found);
    }
  }
  return plateaus;
}

struct Staircase {
  MemoryGrowth growth;
  double start_time = 0;
  double end_time = 0;
  double start_level = 0;
  // The rises that are exactly one step, from which the step size is averaged.
  int single_steps = 0;
  double single_total = 0;
};

std::optional<Staircase> staircase_of(const std::vector<Plateau>& plateaus, double step) {
  const double peak = plateaus.back().level;
  const double tolerance = 0.12 * step;
  Staircase stairs;
  for (std::size_t i = 1; i < plateaus.size(); ++i) {
    const double rise = plateaus[i].level - plateaus[i - 1].level;
    // The first rise includes the CUDA context. Two steps may fall between samples.
    const double context = i == 1 ? k_cuda_context : 0;
    const double count = i == 1 && rise <= step + tolerance + context ? 1 : std::round(rise / step);
    const double excess = rise - count * step;
    if (count >= 1 && count <= 2 && excess >= -tolerance && excess <= tolerance + context) {
      if (stairs.growth.steps == 0) {
        stairs.start_level = plateaus[i - 1].level;
        stairs.start_time = plateaus[i].since;
      }
      stairs.end_time = plateaus[i].since;
      stairs.growth.steps += static_cast<int>(count);
      if (count == 1) {
        ++stairs.single_steps;
        stairs.single_total += i == 1 ? step : rise;
      }
    } else if (rise < -0.3 * step) {
      stairs = {};
    }
  }
  const double climbed = stairs.growth.steps * step;
  if (stairs.single_steps < 3 || climbed < 0.7 * (peak - stairs.start_level) || climbed < 0.25 * peak) {
    return std::nullopt;
  }
  stairs.growth = {stairs.growth.steps, stairs.single_total / stairs.single_steps,
                   stairs.end_time - stairs.start_time, peak};
  return stairs;
}

std::optional<Staircase> find_staircase(Points points, double peak) {
  for (const double min_seconds : {600.0, 120.0, 30.0, 10.0, 3.0, 1.0, 0.4, 0.15, 0.06}) {
    const std::vector<Plateau> plateaus =
        plateaus_of(points, min_seconds, std::max(k_min_step / 4, peak * 0.002));
    std::vector<double> rises;
    for (std::size_t i = 1; i < plateaus.size(); ++i) {
      if (const double rise = plateaus[i].level - plateaus[i - 1].level; rise >= k_min_step) {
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
  const double step_seconds = stairs.growth.seconds / (stairs.growth.steps - 1);
  const double afterwards = points.back().time - stairs.end_time;
  const bool started_working = mean_utilization(points, stairs.end_time, points.back().time) >
                               mean_utilization(points, stairs.start_time, stairs.end_time) + 15;
  return started_working || afterwards > std::max(3 * step_seconds, stairs.growth.seconds);
}

// A long plateau rules a climb out: that job was working, and then met a large batch.
std::optional<MemoryGrowth> find_climb(Points points, double peak) {
  const auto bottom = std::find_if(points.rbegin(), points.rend(),
                                   [&](const UsagePoint& point) { return point.memory < 0.2 * peak; });
  const Points climb = points.last(bottom - points.rbegin());
  const auto top = std::find_if(climb.begin(), climb.end(),
                                [&](const UsagePoint& point) { return point.memory >= 0.97 * peak; });
  const double seconds = top->time - (bottom == points.rend() ? 0 : bottom->time);
  const bool has_long_plateau = any(plateaus_of(climb, 0, peak * 0.03), [&](const Plateau& plateau) {
    return plateau.until - plateau.since > std::max(5.0, seconds / 2);
  });
  return has_long_plateau ? std::nullopt : std::optional(MemoryGrowth{.seconds = seconds, .peak = peak});
}

}  // namespace

std::optional<MemoryGrowth> find_growth(const std::vector<UsagePoint>& history, double available,
                                        MemoryOutcome end) {
  const auto highest =
      std::max_element(history.rbegin(), history.rend(),
                       [](const UsagePoint& a, const UsagePoint& b) { return a.memory < b.memory; });
  if (history.empty() || highest->memory < k_min_step) {
    return std::nullopt;
  }
  const double peak = highest->memory;
  const Points rising = Points(history).first(history.rend() - highest);
  const auto stairs = find_staircase(rising, peak);
  if (stairs &&
      (end == MemoryOutcome::ran_out || (stairs->growth.steps >= 4 && !levelled_off(*stairs, history)))) {
    return stairs->growth;
  }
  return end == MemoryOutcome::ran_out && peak >= 0.6 * available ? find_climb(rising, peak) : std::nullopt;
}

}  // namespace gpuready::monitor
