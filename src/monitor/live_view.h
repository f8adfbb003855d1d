#pragma once

#include <deque>
#include <vector>

#include "monitor/gpu_sampler.h"

namespace gpuready::monitor {

// The latest sample of each GPU with its recent history and its processes, as lines of text.
class LiveView {
public:
  void add(const GpuSample& sample);
  // To fit the size, it leaves out processes, and then the history.
  Strings draw(std::size_t columns, std::size_t rows) const;

private:
  struct Recent {
    std::deque<double> utilization;
    std::deque<double> memory;
  };

  Strings draw_gpu(const GpuReading& gpu, std::size_t columns, std::size_t rows) const;

  GpuSample m_latest;
  std::vector<Recent> m_recent;
  // In a container the driver's process ids have no names, so its processes are listed separately.
  std::vector<unsigned> m_unnamed;
  Strings m_local_processes;
};

}  // namespace gpuready::monitor
