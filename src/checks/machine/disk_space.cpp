// Whether the caches of models, wheels and compiled kernels have room.
#include "checks/registry.h"
#include "util/message.h"

namespace gpuready::checks {
namespace {

void check_disk_space(const CheckInput& input, Report& report) {
  const auto& caches = input.catalog.surroundings.caches;
  Strings evidence;
  for (const snapshot::CacheDisk& disk : input.snapshot.machine.surroundings.disks) {
    const auto cache = caches.find(disk.variable);
    if (cache != caches.end() && disk.free >> 20 < cache->second.least_free) {
      evidence.push_back(tr("{path} has {size} free; {variable} moves it", disk.path, format_bytes(disk.free),
                            disk.variable));
    }
  }
  if (!evidence.empty()) {
    report.add({cause::disk_full, Severity::warning, tr("caches"),
                tr("There is little room where models, wheels and compiled kernels are kept."), evidence});
  }
}

}  // namespace

Check disk_space_check() {
  return {.topic = Topic::disks, .causes = {cause::disk_full}, .run = check_disk_space};
}

}  // namespace gpuready::checks
