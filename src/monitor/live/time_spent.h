#pragma once

#include "monitor/live/profiler.h"
#include "monitor/live/time_series.h"
#include "report/charts.h"
#include "report/report.h"

namespace gpuready::monitor {

// Where the ranks' time went during a whole job.
class TimeSpent {
public:
  // `time` counts from the job's start.
  void add(const RankSample& rank, double time, double seconds);

  // Both are empty if no stack was read.
  std::optional<report::Section> section() const;
  std::optional<report::Chart> chart() const;

private:
  enum Use { code, backward, gpu, ranks, data, saving, compiling, starting, use_count };

  struct Share {
    double seconds = 0;
    TimeSeries history{1};
  };

  static Use use_of(const RankSample& rank);
  static std::string label_of(std::size_t use);

  std::array<Share, use_count> m_shares;
  PlaceTimes m_places;
  double m_seconds = 0;
};

}  // namespace gpuready::monitor
