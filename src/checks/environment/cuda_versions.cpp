// Whether each package was built for a CUDA version that suits both the driver and torch.
#include <map>

#include "checks/package_remedies.h"
#include "checks/registry.h"
#include "formats/packaging/version.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

struct CudaBuild {
  std::string package;
  std::string cuda;
  std::string evidence;
};

// The packages that use a CUDA runtime of another major version than torch's. A package with libraries for
// several runtimes chooses one that fits, so torch's counts if it is among them, and else the oldest.
std::vector<CudaBuild> builds_for_other_cuda(const snapshot::Environment& environment, int torch_major) {
  std::map<std::string, const snapshot::Binary*> chosen;
  for (const snapshot::Binary& binary : environment.binaries) {
    if (binary.package != "torch" && binary.cuda_major && binary.faults.empty() &&
        binary.use != snapshot::Use::unlikely) {
      const snapshot::Binary*& best = chosen.emplace(binary.package, &binary).first->second;
      if (best->cuda_major != torch_major &&
          (binary.cuda_major == torch_major || binary.cuda_major < best->cuda_major)) {
        best = &binary;
      }
    }
  }
  std::vector<CudaBuild> builds;
  for (const auto& [package, binary] : chosen) {
    if (const int major = *binary->cuda_major; major != torch_major) {
      builds.push_back(
          {package, std::to_string(major),
           tr("{library} needs libcudart.so.{major}", environment.short_path(binary->path), major)});
    }
  }
  return builds;
}

void check_against_driver(const CheckInput& input, const CudaBuild& build, Report& report) {
  const catalog::CudaKnowledge& known = input.catalog.cuda;
  const auto oldest = known.oldest_driver_for(build.cuda);
  if (!oldest) {
    report.skip({cause::driver_too_old},
                tr("the driver that CUDA {cuda} needs is unknown to this gpuready", build.cuda));
    return;
  }
  if (known.driver_runs(*input.target.driver, build.cuda) == true) {
    return;
  }
  Finding finding{
      cause::driver_too_old,
      Severity::error,
      input.environment().title_of(build.package),
      tr("It was built for CUDA {cuda}, which needs driver {oldest} or newer; the driver is {driver}.",
         build.cuda, *oldest, *input.target.driver),
      {build.evidence},
      {{fix::driver, {*oldest}}}};
  for (const snapshot::DriverLibrary& library : input.snapshot.machine.driver.compatibility_packages) {
    if (!input.target.named && known.driver_runs(library.version.value_or("0"), build.cuda) == true) {
      finding.values[fix::compatibility_folder] = {parent_of(library.path)};
    }
  }
  if (build.package == "torch") {
    finding.remedies = {setup_remedy(input)};
  } else {
    finding.values[fix::package] = {build.package};
  }
  report.add(std::move(finding));
}

void check_major_version(const CheckInput& input, const CudaBuild& build, Report& report) {
  const snapshot::Environment& environment = input.environment();
  const std::string& cuda = *environment.torch->cuda;
  const bool refuses = input.catalog.about(build.package).needs_torch_cuda_major;
  const auto links_torch = [&](const snapshot::Binary& b) {
    return b.package == build.package && b.links_torch;
  };
  if (refuses || any(environment.binaries, links_torch)) {
    const std::string summary = refuses ? tr("It was built for CUDA {own} and torch for CUDA {cuda}, which "
                                             "it refuses when it is imported.",
                                             build.cuda, cuda)
                                        : tr("It was built for CUDA {own} and torch for CUDA {cuda}, so two "
                                             "CUDA runtimes would share one process.",
                                             build.cuda, cuda);
    add_package_finding(input, build.package,
                        {cause::ext_abi_mismatch,
                         refuses ? Severity::error : Severity::warning,
                         environment.title_of(build.package),
                         summary,
                         {build.evidence}},
                        report);
  }
}

void check_minor_versions(const CheckInput& input, Report& report) {
  const snapshot::Environment& environment = input.environment();
  const std::string cuda = formats::major_minor(*environment.torch->cuda);
  for (const snapshot::Package& package : environment.packages) {
    const auto fixed_in = input.catalog.about(package.name).needs_torch_cuda_minor_before;
    const bool is_other_minor = package.build_tag.starts_with(fmt::format("cu{}", formats::major_of(cuda))) &&
                                package.build_tag != "cu" + replace_all(cuda, ".", "");
    const auto fails_to_load = [&](const snapshot::Binary& b) {
      return b.package == package.name && b.use == snapshot::Use::certain && !b.faults.empty();
    };
    if (fixed_in && formats::is_older(package.version, *fixed_in) && is_other_minor &&
        !any(environment.binaries, fails_to_load)) {
      add_package_finding(input, package.name,
                          {cause::ext_abi_mismatch,
                           Severity::error,
                           package.title(),
                           tr("It refuses to be imported beside a torch for CUDA {cuda}.", cuda),
                           {tr("its version.py marks it as a {tag} build", package.build_tag)}},
                          report);
    }
  }
}

void check_cuda_versions(const CheckInput& input, Report& report) {
  const auto& torch = input.environment().torch;
  std::vector<CudaBuild> builds =
      builds_for_other_cuda(input.environment(), torch ? formats::major_of(torch->cuda.value_or("")) : 0);
  // Without torch, the other packages are still compared with the driver.
  if (require(Fact::torch_build, {cause::driver_too_old}, input, report) && torch->cuda) {
    for (const CudaBuild& build : builds) {
      check_major_version(input, build, report);
    }
    check_minor_versions(input, report);
    builds.insert(
        builds.begin(),
        {"torch", *torch->cuda, tr("{folder}/version.py has cuda = '{cuda}'", torch->folder, *torch->cuda)});
  }
  for (const CudaBuild& build : builds) {
    if (require(Fact::target_driver, {cause::driver_too_old}, input, report)) {
      check_against_driver(input, build, report);
    }
  }
}

}  // namespace

Check cuda_versions_check() {
  return {.topic = Topic::torch,
          .causes = {cause::driver_too_old, cause::ext_abi_mismatch},
          .needs = {Fact::environment},
          .run = check_cuda_versions};
}

}  // namespace gpuready::checks
