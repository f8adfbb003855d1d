#include "checks/fix_values.h"

#include "catalog/cause_ids.h"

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
  if (const auto kind = known.container.find(host.container.value_or("")); kind != known.container.end()) {
    add_flag(fix::container_gpu_flag, kind->second.gpu_flag);
    add_flag(fix::container_shm_flag, kind->second.shm_flag);
    add_flag(fix::container_memlock_flag, kind->second.memlock_flag);
  }
  if (const auto kind = known.scheduler.find(host.scheduler.value_or("")); kind != known.scheduler.end()) {
    add_flag(fix::job_gpu_flag, kind->second.gpu_flag);
  }
  return values;
}

report::FixValues setting_values(const snapshot::Snapshot& snapshot, const std::string& name) {
  const auto setting = snapshot.machine.nccl.settings.find(name);
  if (setting != snapshot.machine.nccl.settings.end() && setting->second.file) {
    return {{fix::place, {*setting->second.file}}};
  }
  report::FixValues values{{fix::unset, {name}}};
  if (const auto origin = snapshot.origins.find(name); origin != snapshot.origins.end()) {
    values[fix::place] = {origin->second.place};
  }
  return values;
}

}  // namespace gpuready::checks
