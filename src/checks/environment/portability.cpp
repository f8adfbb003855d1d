// The loader was simulated on this machine. Another target may have another processor or an older glibc.
#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "formats/packaging/version.h"
#include "util/message.h"

namespace gpuready::checks {

void check_portability(const CheckInput& input, const snapshot::Environment& environment,
                       report::Report& report) {
  const snapshot::Target& target = input.target;
  if (target.platform != environment.python.platform && environment.library_count > 0) {
    const std::string difference = fmt::format("the environment is for {} and the target is {}",
                                               environment.python.platform, target.platform);
    if (target.platform_implied) {
      report.skip({cause::wheel_platform_mismatch},
                  difference + ", so only its GPU code was judged for the target");
    } else {
      report.add({cause::wheel_platform_mismatch,
                  report::Severity::warning,
                  environment.python.prefix,
                  "It cannot run on the target, and must be built again there.",
                  {difference}});
    }
  }
  report::Finding finding{
      cause::glibc_too_old,
      report::Severity::error,
      "",
      fmt::format("The target's glibc {} is older than these packages need.", target.glibc),
      {},
      {{fix::system, {}}}};
  Strings packages;
  for (const snapshot::GlibcNeed& need : environment.glibc_needs) {
    if (formats::is_older(target.glibc, need.version)) {
      packages.push_back(environment.title_of(need.package));
      finding.evidence.push_back(
          fmt::format("{} needs GLIBC_{}", environment.short_path(need.path), need.version));
    }
  }
  if (!packages.empty() && formats::is_older(target.glibc, input.snapshot.machine.glibc)) {
    finding.subject = format_list(packages, 3);
    report.add(std::move(finding));
  }
}

}  // namespace gpuready::checks
