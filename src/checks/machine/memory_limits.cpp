// The limits that a container or a job puts on shared, locked and main memory.
#include "checks/fix_values.h"
#include "checks/registry.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

void check_memory_limits(const CheckInput& input, Report& report) {
  constexpr std::int64_t k_mebibyte = std::int64_t{1} << 20;
  const snapshot::Surroundings& host = input.snapshot.machine.surroundings;
  const catalog::LeastSizes& least = input.catalog.surroundings.least;
  // The limits of a login node say nothing about a job's. A container with torch is meant for training.
  const bool is_for_training = !input.target.gpus.empty() ||
                               (host.container && input.snapshot.environment && input.environment().torch);
  if (!is_for_training &&
      !require(Fact::visible_gpu, {cause::shm_too_small, cause::memlock_limit, cause::host_out_of_memory},
               input, report)) {
    return;
  }
  if (!host.shared_memory) {
    report.skip({cause::shm_too_small}, tr("the size of /dev/shm is unknown"));
  } else if (*host.shared_memory < least.shared_memory * k_mebibyte) {
    report.add({cause::shm_too_small,
                Severity::warning,
                "/dev/shm",
                tr("Shared memory is too small for data loaders and NCCL."),
                {tr("/dev/shm holds {size}", format_bytes(*host.shared_memory))},
                launch_flag_values(input)});
  }
  if (any(input.snapshot.machine.nccl.rdma_devices,
          [](const snapshot::NetworkDevice& device) { return device.up; })) {
    if (!host.locked_memory_limit) {
      report.skip({cause::memlock_limit}, tr("the limit on locked memory is unknown"));
    } else if (host.locked_memory_limit >= 0 && host.locked_memory_limit < least.locked_memory * k_mebibyte) {
      report.add({cause::memlock_limit,
                  Severity::warning,
                  tr("locked memory"),
                  tr("The limit on locked memory is too low for this machine's RDMA network."),
                  {tr("ulimit -l is {size}", format_bytes(*host.locked_memory_limit))},
                  launch_flag_values(input)});
    }
  }
  if (host.memory_limit && *host.memory_limit < least.memory * k_mebibyte &&
      (!host.memory || host.memory_limit < host.memory)) {
    Strings evidence{tr("the cgroup allows {size}", format_bytes(*host.memory_limit))};
    if (host.memory) {
      evidence.push_back(
          tr("the machine has {size}, which is what `free` shows", format_bytes(*host.memory)));
    }
    report.add({cause::host_out_of_memory, Severity::warning, tr("memory limit"),
                tr("This job or container may use very little main memory."), evidence});
  }
}

}  // namespace

Check memory_limits_check() {
  return {.topic = Topic::limits,
          .causes = {cause::shm_too_small, cause::memlock_limit, cause::host_out_of_memory},
          .needs = {Fact::this_machine},
          .run = check_memory_limits};
}

}  // namespace gpuready::checks
