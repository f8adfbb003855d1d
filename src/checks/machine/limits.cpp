// Limits that a container, a job or a small disk puts on training.
#include "catalog/cause_ids.h"
#include "checks/fix_values.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

constexpr std::int64_t k_mebibyte = std::int64_t{1} << 20;

}  // namespace

void check_limits(const CheckInput& input, report::Report& report) {
  const snapshot::Machine& machine = input.snapshot.machine;
  const snapshot::Surroundings& place = machine.surroundings;
  const catalog::LeastSizes& least = input.catalog.surroundings.least;
  const bool has_torch = input.snapshot.environment && input.snapshot.environment->torch;
  if (input.target.gpus.empty() && !(has_torch && place.container)) {
    return;
  }
  if (!place.shared_memory) {
    report.skip({cause::shm_too_small}, "the size of /dev/shm is unknown");
  } else if (*place.shared_memory < least.shared_memory * k_mebibyte) {
    report.add({cause::shm_too_small,
                report::Severity::warning,
                "/dev/shm",
                "Shared memory is too small for data loaders and NCCL.",
                {fmt::format("/dev/shm holds {}", format_bytes(*place.shared_memory))},
                surroundings_values(input)});
  }
  if (any(machine.nccl.rdma_devices, [](const snapshot::NetworkDevice& device) { return device.up; })) {
    if (!place.locked_memory_limit) {
      report.skip({cause::memlock_limit}, "the limit on locked memory is unknown");
    } else if (*place.locked_memory_limit >= 0 &&
               *place.locked_memory_limit < least.locked_memory * k_mebibyte) {
      report.add({cause::memlock_limit,
                  report::Severity::warning,
                  "locked memory",
                  "The limit on locked memory is too low for this machine's RDMA network.",
                  {fmt::format("ulimit -l is {}", format_bytes(*place.locked_memory_limit))},
                  surroundings_values(input)});
    }
  }
  if (place.memory_limit && *place.memory_limit < least.memory * k_mebibyte &&
      (!place.memory || place.memory_limit < place.memory)) {
    Strings evidence{fmt::format("the cgroup allows {}", format_bytes(*place.memory_limit))};
    append(evidence, place.memory ? Strings{fmt::format("the machine has {}, which is what `free` shows",
                                                        format_bytes(*place.memory))}
                                  : Strings());
    report.add({cause::host_out_of_memory, report::Severity::warning, "memory limit",
                "This job or container may use very little main memory.", evidence});
  }
}

void check_disks(const CheckInput& input, report::Report& report) {
  report::Finding finding{cause::disk_full, report::Severity::warning, "caches",
                          "There is little room where models, wheels and compiled kernels are kept."};
  for (const snapshot::CacheDisk& disk : input.snapshot.machine.surroundings.disks) {
    const auto kind = input.catalog.surroundings.caches.find(disk.variable);
    if (kind != input.catalog.surroundings.caches.end() && disk.free < kind->second.least_free * k_mebibyte) {
      finding.evidence.push_back(
          fmt::format("{} has {} free; {} moves it", disk.path, format_bytes(disk.free), disk.variable));
    }
  }
  if (!finding.evidence.empty()) {
    report.add(std::move(finding));
  }
}

}  // namespace gpuready::checks
