#include "monitor/live/time_series.h"

#include <cmath>

#include "util/ranges.h"

namespace gpuready::monitor {

void TimeSeries::merge(const Sums& sums) {
  const auto span_of = [&](const Sums& some) { return std::floor(some.time / some.count / m_span); };
  if (m_spans.empty() || span_of(m_spans.back()) != span_of(sums)) {
    m_spans.emplace_back();
  }
  m_spans.back().time += sums.time;
  m_spans.back().value += sums.value;
  m_spans.back().count += sums.count;
}

void TimeSeries::add(double time, double value) {
  constexpr std::size_t k_most_spans = 400;
  merge({time, value, 1});
  while (m_spans.size() > k_most_spans) {
    m_span *= 2;
    for (const Sums& sums : std::exchange(m_spans, {})) {
      merge(sums);
    }
  }
}

std::vector<std::pair<double, double>> TimeSeries::points() const {
  return mapped(m_spans,
                [](const Sums& sums) { return std::pair(sums.time / sums.count, sums.value / sums.count); });
}

}  // namespace gpuready::monitor
