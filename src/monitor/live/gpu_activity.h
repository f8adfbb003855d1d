#pragma once

#include <map>

#include "monitor/gpu_sampler.h"
#include "monitor/live/job_state.h"

namespace gpuready::monitor {

// Keeps recent averages of each GPU's readings.
class GpuActivityTracker {
public:
  // `came_with_job` says that the GPU was free before the job and is in use now. That must do where the
  // driver's process ids are not ours, as in a container.
  void add(const GpuReading& reading, bool came_with_job);
  // Of the GPUs that only these processes use. The figures of a shared GPU say nothing about one job.
  std::optional<GpuActivity> activity(const std::vector<int>& pids, double now) const;

private:
  // A mean in which the past fades.
  struct Average {
    void add(std::optional<double> value, double seconds, double fading_seconds);
    double mean() const { return weight > 0 ? sum / weight : 0; }

    double sum = 0;
    double weight = 0;
  };

  struct Gpu {
    double time = 0;
    bool came_with_job = false;
    std::vector<GpuProcess> processes;
    Average utilization;
    Average mean_utilization;
    Average memory_utilization;
    Average fp32;
    Average tensor;
  };

  std::map<unsigned, Gpu> m_gpus;
};

}  // namespace gpuready::monitor
