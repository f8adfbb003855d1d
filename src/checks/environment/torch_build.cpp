// Whether torch and the other packages were built for a CUDA that the driver, and torch itself, can work
// with.
#include <set>

#include "catalog/cause_ids.h"
#include "checks/package_remedies.h"
#include "formats/packaging/version.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

void judge_cpu_build(const CheckInput& input, const snapshot::Environment& environment,
                     report::Report& report) {
  const snapshot::Torch& torch = *environment.torch;
  const bool wanted = !input.target.gpus.empty() || (input.target.named && input.target.driver);
  report.add(
      with_package_remedies({cause::torch_cpu_build,
                             wanted ? report::Severity::error : report::Severity::note,
                             "torch " + torch.version,
                             torch.hip ? "This torch was built for AMD GPUs and cannot use an NVIDIA GPU."
                                       : "This torch was built without CUDA and cannot use a GPU.",
                             {fmt::format("{}/version.py has cuda = None", torch.folder)}},
                            input, environment, "torch"));
}

struct CudaUser {
  std::string package;
  std::string cuda;
  std::string evidence;
};

void judge_driver(const CheckInput& input, const snapshot::Environment& environment, const CudaUser& user,
                  report::Report& report) {
  const auto oldest = input.catalog.cuda.oldest_driver_for(user.cuda);
  const std::string& driver = *input.target.driver;
  if (!oldest) {
    report.skip({cause::driver_too_old},
                fmt::format("the driver that CUDA {} needs is unknown to this gpuready", user.cuda));
    return;
  }
  if (input.catalog.cuda.driver_runs(driver, user.cuda) == true) {
    return;
  }
  report::FixValues values{{fix::driver, {*oldest}}};
  for (const snapshot::DriverLibrary& library : input.target.named
                                                    ? std::vector<snapshot::DriverLibrary>()
                                                    : input.snapshot.machine.driver.compatibility_packages) {
    if (input.catalog.cuda.driver_runs(library.version.value_or("0"), user.cuda) == true) {
      values[fix::compatibility_folder] = {parent_of(library.path)};
    }
  }
  report::Finding finding{
      cause::driver_too_old,
      report::Severity::error,
      environment.title_of(user.package),
      fmt::format("It was built for CUDA {}, which needs driver {} or newer; the driver is {}.", user.cuda,
                  *oldest, driver),
      {user.evidence},
      values};
  if (user.package == "torch") {
    finding.remedies = {setup_remedy(input, environment)};
  } else {
    finding.values[fix::package] = {user.package};
  }
  report.add(std::move(finding));
}

// For each package but torch, the oldest CUDA runtime that one of its working libraries uses: a package
// that ships builds for several picks one that fits.
std::vector<CudaUser> runtime_users(const snapshot::Environment& environment, int torch_major) {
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
  return mapped(chosen, [&](const auto& entry) {
    const int major = *entry.second->cuda_major;
    return CudaUser{
        entry.first, std::to_string(major),
        fmt::format("{} needs libcudart.so.{}", environment.short_path(entry.second->path), major)};
  });
}

void judge_mixed_runtimes(const CheckInput& input, const snapshot::Environment& environment,
                          const CudaUser& user, report::Report& report) {
  const bool refuses = input.catalog.about(user.package).needs_torch_cuda_major;
  if (refuses || any(environment.binaries,
                     [&](const snapshot::Binary& b) { return b.package == user.package && b.links_torch; })) {
    report.add(with_package_remedies(
        {cause::ext_abi_mismatch,
         refuses ? report::Severity::error : report::Severity::warning,
         environment.title_of(user.package),
         fmt::format("It was built for CUDA {} and torch for CUDA {}{}.", user.cuda, *environment.torch->cuda,
                     refuses ? ", which it refuses when it is imported"
                             : ", so two CUDA runtimes would share one process"),
         {user.evidence}},
        input, environment, user.package));
  }
}

void judge_minor_versions(const CheckInput& input, const snapshot::Environment& environment,
                          report::Report& report) {
  const std::string cuda = formats::major_minor(*environment.torch->cuda);
  for (const snapshot::Package& package : environment.packages) {
    const auto fixed_in = input.catalog.about(package.name).needs_torch_cuda_minor_before;
    const bool other_minor = package.build_tag.starts_with(fmt::format("cu{}", formats::major_of(cuda))) &&
                             package.build_tag != "cu" + replace_all(cuda, ".", "");
    const bool loads = !any(environment.binaries, [&](const snapshot::Binary& b) {
      return b.package == package.name && b.use == snapshot::Use::certain && !b.faults.empty();
    });
    if (fixed_in && formats::is_older(package.version, *fixed_in) && other_minor && loads) {
      report.add(
          with_package_remedies({cause::ext_abi_mismatch,
                                 report::Severity::error,
                                 package.title(),
                                 fmt::format("It refuses to be imported beside a torch for CUDA {}.", cuda),
                                 {fmt::format("its version.py marks it as a {} build", package.build_tag)}},
                                input, environment, package.name));
    }
  }
}

}  // namespace

void check_torch_build(const CheckInput& input, const snapshot::Environment& environment,
                       report::Report& report) {
  const auto& torch = environment.torch;
  const int torch_major = torch && torch->cuda ? formats::major_of(*torch->cuda) : 0;
  std::vector<CudaUser> users = filtered(runtime_users(environment, torch_major), [&](const CudaUser& user) {
    return formats::major_of(user.cuda) != torch_major;
  });
  if (!torch && input.snapshot.torch_exclusion) {
    report.add({cause::torch_excluded,
                report::Severity::warning,
                "torch",
                "It is not installed, and in this project uv will report success without installing it.",
                {*input.snapshot.torch_exclusion},
                {{fix::python, {environment.python.interpreter}}}});
  }
  if (!torch || torch->problem) {
    report.skip({cause::torch_cpu_build, cause::driver_too_old},
                torch ? "torch's build is unknown" : std::string(k_no_torch));
  } else if (!torch->cuda) {
    judge_cpu_build(input, environment, report);
  } else {
    for (const CudaUser& user : users) {
      judge_mixed_runtimes(input, environment, user, report);
    }
    judge_minor_versions(input, environment, report);
    users.insert(users.begin(), {"torch", *torch->cuda,
                                 fmt::format("{}/version.py has cuda = '{}'", torch->folder, *torch->cuda)});
  }
  for (const CudaUser& user : users) {
    if (input.target.driver) {
      judge_driver(input, environment, user, report);
    } else {
      report.skip({cause::driver_too_old}, "the driver's version is unknown; name it with --driver");
    }
  }
}

}  // namespace gpuready::checks
