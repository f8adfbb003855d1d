#include "checks/fix_values.h"

#include "catalog/cause_ids.h"
#include "util/ranges.h"

namespace gpuready::checks {

report::FixValues launch_flag_values(const CheckInput& input) {
  const snapshot::Surroundings& host = input.snapshot.machine.surroundings;
  const catalog::SurroundingsKnowledge& known = input.catalog.surroundings;
  report::FixValues values;
  const auto add_flag = [&](const report::FixKey& name, const std::optional<std::string>& flag) {
    if (flag) {
      values[name] = {*flag};
    }
  };
  if (const auto* container = find_mapped(known.container, host.container.value_or(""))) {
    add_flag(fix::container_gpu_flag, container->gpu_flag);
    add_flag(fix::container_shm_flag, container->shm_flag);
    add_flag(fix::container_memlock_flag, container->memlock_flag);
  }
  if (const auto* scheduler = find_mapped(known.scheduler, host.scheduler.value_or(""))) {
    add_flag(fix::job_gpu_flag, scheduler->gpu_flag);
  }
  return values;
}

report::FixValues setting_values(const snapshot::Snapshot& snapshot, const std::string& name) {
  const auto* setting = find_mapped(snapshot.machine.nccl.settings, name);
  if (setting != nullptr && setting->file) {
    return {{fix::place, {*setting->file}}};
  }
  report::FixValues values{{fix::unset, {name}}};
  if (const auto* origin = find_mapped(snapshot.origins, name)) {
    values[fix::place] = {origin->place};
  }
  return values;
}

}  // namespace gpuready::checks
