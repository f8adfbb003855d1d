#pragma once

#include <utility>
#include <vector>

namespace gpuready::monitor {

// A value over a whole job, in a bounded number of points. At the bound, the time that each covers is
// doubled.
class TimeSeries {
public:
  explicit TimeSeries(double first_span) : m_span(first_span) {}

  void add(double time, double value);
  // The mean time and value in each span.
  std::vector<std::pair<double, double>> points() const;

private:
  struct Sums {
    double time = 0;
    double value = 0;
    double count = 0;
  };

  void merge(const Sums& sums);

  std::vector<Sums> m_spans;
  double m_span;
};

}  // namespace gpuready::monitor
