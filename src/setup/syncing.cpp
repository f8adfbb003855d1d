#include "setup/syncing.h"

#include "setup/draft.h"
#include "system/host.h"

namespace gpuready {

EnvironmentSync environment_sync(const Job& job, const Stack& stack, const Uv& uv) {
  const Target& target = job.request.target;
  return {[&](const Strings& arguments) { return uv.command(job.folder, arguments, job.indexes); },
          ProjectEnvironment(job.environment()), stack.python,
          target.platform == host_platform() ? Strings() : Strings{"--python-platform", uv_platform(target)}};
}

}  // namespace gpuready
