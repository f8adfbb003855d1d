#include "monitor/recorder.h"

#include <poll.h>
#include <unistd.h>

namespace gpuready::monitor {
namespace {

std::optional<std::int64_t> oom_kill_count() {
  const std::string counters = os::read_bytes("/proc/vmstat").value_or("");
  return parse_integer(split_once(split_once(counters, "\noom_kill ").second, "\n").first);
}

void add_reading(const GpuReading& reading, JobRecord& job) {
  const bool is_during_job = reading.time > job.start;
  if (reading.index >= job.gpus.size()) {
    job.gpus.emplace_back(reading, job.start);
    if (is_during_job) {
      job.why_unmeasured = tr("the NVIDIA driver answered only after the job had started");
    }
  } else if (is_during_job) {
    job.gpus[reading.index].add(reading);
  } else {
    job.gpus[reading.index] = GpuUsage(reading, job.start);
  }
}

}  // namespace

Result<JobRecord> record_job(GpuSampler& sampler, int exit_socket, double start) {
  const auto kills_before = oom_kill_count();
  JobRecord job{.start = start};
  std::array<pollfd, 2> waiting{{{sampler.descriptor(), POLLIN, 0}, {exit_socket, POLLIN, 0}}};
  while (poll(waiting.data(), waiting.size(), -1) > 0 && waiting[0].revents != 0) {
    if (const auto reading = sampler.receive()) {
      add_reading(*reading, job);
    } else {
      job.why_unmeasured = reading.error().message;
      waiting[0].fd = -1;
    }
  }
  if (read(exit_socket, &job.exit, sizeof job.exit) != sizeof job.exit) {
    return fail("the job's end was not reported");
  }
  job.had_oom_kill = kills_before ? std::optional(oom_kill_count() > kills_before) : std::nullopt;
  if (job.gpus.empty() && !job.why_unmeasured) {
    job.why_unmeasured = tr("the NVIDIA driver did not answer");
  }
  return job;
}

}  // namespace gpuready::monitor
