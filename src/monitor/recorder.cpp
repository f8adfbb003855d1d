#include "monitor/recorder.h"

#include <poll.h>

#include <cstring>

#include "os/host.h"

namespace gpuready::monitor {
namespace {

std::optional<std::int64_t> kernel_kill_count() {
  const std::string counters = os::read_bytes("/proc/vmstat").value_or("");
  return parse_integer(split_once(split_once(counters, "\noom_kill ").second, "\n").first);
}

void take_samples(GpuSampler& sampler, JobRecord& job) {
  const auto samples = sampler.receive();
  if (!samples) {
    job.unmeasured = samples.error().message;
    return;
  }
  for (const GpuSample& sample : *samples) {
    for (const GpuReading& reading : sample) {
      if (reading.index < job.gpus.size() && reading.time > job.start) {
        job.gpus[reading.index].add(reading);
      } else if (reading.index < job.gpus.size()) {
        job.gpus[reading.index] = GpuUsage(reading, job.start);
      } else {
        job.gpus.emplace_back(reading, job.start);
        job.unmeasured = reading.time > job.start
                             ? "the NVIDIA driver answered only after the job had started"
                             : job.unmeasured;
      }
    }
  }
}

}  // namespace

Result<JobRecord> record_job(GpuSampler& sampler, int ending, double start) {
  const auto kills_before = kernel_kill_count();
  JobRecord job{.start = start};
  for (bool ended = false; !ended;) {
    std::array<pollfd, 2> waiting{{{sampler.descriptor(), POLLIN, 0}, {ending, POLLIN, 0}}};
    poll(waiting.data(), waiting.size(), -1);
    if (waiting[0].revents != 0) {
      take_samples(sampler, job);
    }
    ended = waiting[1].revents != 0;
  }
  JobEnding end;
  const std::string told = os::read_some(ending);
  if (told.size() != sizeof end) {
    return fail("the job's end was not reported");
  }
  std::memcpy(&end, told.data(), sizeof end);
  job.exit = end.exit;
  job.end = end.time;
  job.kernel_killed = kills_before ? std::optional(kernel_kill_count() > kills_before) : std::nullopt;
  if (job.gpus.empty() && !job.unmeasured) {
    job.unmeasured = "the NVIDIA driver did not answer";
  }
  return job;
}

}  // namespace gpuready::monitor
