#include "checks/fix_values.h"

#include "catalog/cause_ids.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {

report::FixValues surroundings_values(const CheckInput& input) {
  const snapshot::Surroundings& place = input.snapshot.machine.surroundings;
  const catalog::SurroundingsKnowledge& known = input.catalog.surroundings;
  report::FixValues values;
  const auto offer = [&](const report::FixKey& name, const std::optional<std::string>& flag) {
    if (flag) {
      values[name] = {*flag};
    }
  };
  if (const auto kind = known.container.find(place.container.value_or("")); kind != known.container.end()) {
    offer(fix::container_gpu_flag, kind->second.gpu_flag);
    offer(fix::container_shm_flag, kind->second.shm_flag);
    offer(fix::container_memlock_flag, kind->second.memlock_flag);
  }
  if (const auto kind = known.scheduler.find(place.scheduler.value_or("")); kind != known.scheduler.end()) {
    offer(fix::job_gpu_flag, kind->second.gpu_flag);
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

std::string path_without(std::string_view value, const Strings& folders) {
  Strings kept;
  for (const std::string_view entry : split(value, ':')) {
    // With --root, the folders carry the root in front.
    if (!entry.empty() &&
        !any(folders, [&](const std::string& folder) { return folder.ends_with(normal_path(entry)); })) {
      kept.emplace_back(entry);
    }
  }
  return join(kept, ":");
}

}  // namespace gpuready::checks
