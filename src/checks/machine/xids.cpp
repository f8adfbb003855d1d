// Xids are the GPU faults that the driver writes to the kernel's log. data/xids.toml lists those of hardware.
#include "checks/registry.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

std::string describe_occurrences(const snapshot::XidEvent& event) {
  if (!event.seconds_ago) {
    return tr_plural("{count} time in the kernel's log, since the machine started",
                     "{count} times in the kernel's log, since the machine started", event.count);
  }
  const std::int64_t minutes = *event.seconds_ago / 60;
  if (minutes < 120) {
    return tr_plural("{count} time in the kernel's log, last {minutes} min ago",
                     "{count} times in the kernel's log, last {minutes} min ago", event.count, minutes);
  }
  return tr_plural("{count} time in the kernel's log, last {hours} h ago",
                   "{count} times in the kernel's log, last {hours} h ago", event.count, minutes / 60);
}

void check_xids(const CheckInput& input, Report& report) {
  constexpr std::int64_t k_recent_seconds = std::int64_t{24} * 3600;
  const snapshot::Machine& machine = input.snapshot.machine;
  if (!machine.driver.module_loaded) {
    return;
  }
  if (!machine.driver.xids) {
    report.skip({cause::gpu_hardware_fault},
                tr("the kernel's log of GPU faults (Xids) cannot be read; that usually takes root"));
    return;
  }
  const std::vector<snapshot::Gpu> listed = snapshot::machine_gpus(machine, input.catalog);
  const std::vector<snapshot::Gpu> visible = snapshot::visible_gpus(input.snapshot, input.catalog).gpus;
  for (const snapshot::XidEvent& event : *machine.driver.xids) {
    const auto at_address = [&](const snapshot::Gpu& gpu) { return gpu.address.starts_with(event.address); };
    // An unlisted GPU has fallen off the bus. In a job or a container, it may be another user's.
    const bool is_lost =
        !any(listed, at_address) && !machine.surroundings.in_job && !machine.surroundings.container;
    if (!any(visible, at_address) && !is_lost) {
      continue;
    }
    if (const auto* xid = find_mapped(input.catalog.xid, std::to_string(event.code))) {
      const bool is_recent = event.seconds_ago.value_or(0) < k_recent_seconds;
      Severity severity = is_recent ? Severity::warning : Severity::note;
      if (xid->needs_reset && (is_recent || is_lost)) {
        severity = Severity::error;
      }
      report.add({cause::gpu_hardware_fault,
                  severity,
                  tr("GPU at {address}", event.address),
                  tr("The driver logged Xid {code}: {meaning}.", event.code, xid->meaning),
                  {describe_occurrences(event)},
                  {{fix::reset, {}}}});
    } else if (event.code > input.catalog.xids_known_through) {
      report.skip(
          {cause::gpu_hardware_fault},
          tr("the driver logged Xid {code}, which is newer than gpuready's table; see NVIDIA's Xid catalog",
             event.code));
    }
  }
}

}  // namespace

Check xids_check() {
  return {.topic = Topic::gpus,
          .causes = {cause::gpu_hardware_fault},
          .needs = {Fact::this_machine},
          .run = check_xids};
}

}  // namespace gpuready::checks
