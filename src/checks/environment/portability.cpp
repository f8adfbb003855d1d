// The loader was simulated on this machine. Another target may have another processor or an older glibc.
#include "checks/registry.h"
#include "formats/packaging/version.h"
#include "util/message.h"

namespace gpuready::checks {
namespace {

void check_portability(const CheckInput& input, Report& report) {
  const snapshot::Environment& environment = input.environment();
  const snapshot::Target& target = input.target;
  const std::string& platform = environment.python.platform;
  if (target.platform != platform && environment.library_count > 0) {
    if (target.platform_implied) {
      report.skip(
          {cause::wheel_platform_mismatch},
          tr("the environment is for {platform} and the target is {target}, so only its GPU code was judged "
             "for the target",
             platform, target.platform));
    } else {
      report.add(
          {cause::wheel_platform_mismatch,
           Severity::warning,
           environment.python.prefix,
           tr("It cannot run on the target, and must be built again there."),
           {tr("the environment is for {platform} and the target is {target}", platform, target.platform)}});
    }
  }
  Strings packages;
  Strings evidence;
  for (const snapshot::GlibcNeed& need : environment.glibc_needs) {
    if (formats::is_older(target.glibc, need.version)) {
      packages.push_back(environment.title_of(need.package));
      evidence.push_back(
          tr("{library} needs GLIBC_{version}", environment.short_path(need.path), need.version));
    }
  }
  if (!packages.empty() && formats::is_older(target.glibc, input.snapshot.machine.glibc)) {
    report.add({cause::glibc_too_old,
                Severity::error,
                format_list(packages, 3),
                tr("The target's glibc {version} is older than these packages need.", target.glibc),
                evidence,
                {{fix::system, {}}}});
  }
}

}  // namespace

Check portability_check() {
  return {.topic = Topic::installation,
          .causes = {cause::wheel_platform_mismatch, cause::glibc_too_old},
          .needs = {Fact::environment},
          .run = check_portability};
}

}  // namespace gpuready::checks
