// Packages that install without an error but cannot work: they lack their kernels, overwrite each other's
// files, or were compiled for NumPy 1.
#include <map>

#include "checks/package_remedies.h"
#include "checks/registry.h"
#include "formats/packaging/version.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

void check_kernel_modules(const CheckInput& input, const snapshot::Package& package, Report& report) {
  const catalog::PackageKnowledge known = input.catalog.about(package.name);
  if (!input.environment().lacks_all_of(known.kernel_modules)) {
    return;
  }
  Finding finding{
      cause::ext_kernels_missing,
      known.imports_its_kernels ? Severity::error : Severity::warning,
      package.title(),
      known.imports_its_kernels
          ? tr("It was installed without its GPU kernels, and cannot be imported.")
          : tr("It was installed without its GPU kernels, so whatever uses them will fail."),
      {tr("there is no {modules} module in the environment", format_choices(known.kernel_modules))}};
  const auto marks_impostor = [&](const std::string& line) {
    return line.starts_with(known.impostor_requires);
  };
  if (!known.impostor_requires.empty() && any(package.requirements, marks_impostor)) {
    finding.summary = tr("This is an unrelated package of the same name from PyPI, not NVIDIA's.");
  }
  add_package_finding(input, package.name, std::move(finding), report);
}

void check_cuda_builds(const CheckInput& input, const snapshot::Package& package, Report& report) {
  const snapshot::Environment& environment = input.environment();
  if (!package.cuda_builds || !environment.torch || !environment.torch->cuda) {
    return;
  }
  const catalog::PackageKnowledge known = input.catalog.about(package.name);
  const std::string wanted = package.chosen_cuda.value_or(formats::major_minor(*environment.torch->cuda));
  const bool takes_nearest = !package.chosen_cuda && known.takes_nearest_cuda_from &&
                             !formats::is_older(package.version, *known.takes_nearest_cuda_from);
  if (any(*package.cuda_builds, [&](const std::string& build) {
        return build == wanted || (takes_nearest && formats::major_of(build) == formats::major_of(wanted));
      })) {
    return;
  }
  Finding finding{cause::ext_kernels_missing,
                  Severity::error,
                  package.title(),
                  tr("It has no library for CUDA {cuda}, so it cannot use the GPU.", wanted),
                  {package.chosen_cuda
                       ? tr("{variable} makes it look for that one", known.cuda_variable)
                       : tr("it looks for the CUDA version of torch {version}", environment.torch->version),
                   package.cuda_builds->empty()
                       ? tr("it has none for any CUDA version")
                       : tr("it has libraries for CUDA {versions}", format_list(*package.cuda_builds))}};
  finding.values[fix::other_build] = {};
  if (package.chosen_cuda) {
    finding.values[fix::unset] = {known.cuda_variable};
  } else if (const snapshot::Package* torch = environment.package("torch")) {
    finding.values[fix::newer_package] = {package.name, "torch==" + torch->version};
  }
  add_package_finding(input, package.name, std::move(finding), report);
}

void check_overlap(const CheckInput& input, const snapshot::SharedFile& file, Report& report) {
  const snapshot::Environment& environment = input.environment();
  const std::string path = environment.short_path(file.path);
  Finding finding{cause::cuda_packages_overlap,
                  Severity::warning,
                  format_list(file.packages),
                  tr("They install the same files, so whichever came last has overwritten the other."),
                  {file.written_by.empty() ? tr("{file} is listed by each", path)
                                           : tr("{file} is listed by each; the one on disk is {package}'s",
                                                path, file.written_by)}};
  // The names end in CUDA's major version, as in nvidia-nccl-cu13 and cupy-cuda13x.
  const std::string cuda_on_disk =
      file.written_by.substr(std::min(file.written_by.size(), file.written_by.rfind("-cu") + 3));
  if (input.target.driver && input.catalog.cuda.driver_runs(*input.target.driver, cuda_on_disk) == false) {
    finding.severity = Severity::error;
    finding.evidence.push_back(tr("that build is for CUDA {cuda}, which driver {driver} cannot run",
                                  cuda_on_disk, *input.target.driver));
  }
  const int major = environment.torch ? formats::major_of(environment.torch->cuda.value_or("")) : 0;
  const std::string* for_torch = first(file.packages, [&](const std::string& name) {
    return name.ends_with(fmt::format("cu{}", major)) || name.ends_with(fmt::format("cuda{}x", major));
  });
  const std::string& kept = for_torch != nullptr ? *for_torch : file.packages.back();
  finding.values[fix::others] =
      filtered(file.packages, [&](const std::string& name) { return name != kept; });
  add_package_finding(input, kept, std::move(finding), report);
}

void check_numpy(const CheckInput& input, Report& report) {
  const snapshot::Environment& environment = input.environment();
  const snapshot::Package* numpy = environment.package("numpy");
  if (numpy == nullptr || formats::major_of(numpy->version) < 2) {
    return;
  }
  const std::string summary = tr(
      "It was compiled against NumPy 1, and cannot work with the installed NumPy {version}.", numpy->version);
  const auto add = [&](const std::string& package, const std::string& evidence) {
    add_package_finding(
        input, package,
        {cause::numpy_abi_mismatch, Severity::error, environment.title_of(package), summary, {evidence}},
        report);
  };
  for (const snapshot::PathProblem& module : environment.numpy1_modules) {
    add(module.package,
        tr("{module} looks only for numpy.core._multiarray_umath", environment.short_path(module.path)));
  }
  for (const snapshot::Package& package : environment.packages) {
    const auto fixed_in = input.catalog.about(package.name).numpy2_from;
    if (fixed_in && formats::is_older(package.version, *fixed_in) &&
        !any(environment.numpy1_modules,
             [&](const snapshot::PathProblem& m) { return m.package == package.name; })) {
      add(package.name, tr("{package} supports NumPy 2 from release {version} on", package.name, *fixed_in));
    }
  }
}

void check_package_builds(const CheckInput& input, Report& report) {
  for (const snapshot::Package& package : input.environment().packages) {
    check_kernel_modules(input, package, report);
    check_cuda_builds(input, package, report);
  }
  // One file stands for all that the same packages share.
  std::map<Strings, const snapshot::SharedFile*> overlaps;
  for (const snapshot::SharedFile& file : input.environment().shared_files) {
    const auto is_for_cuda = [](const std::string& name) {
      return contains(name, "-cu1") || contains(name, "-cuda1");
    };
    if (!file.packages.empty() &&
        (input.catalog.libraries.is_cuda(file.path) || any(file.packages, is_for_cuda))) {
      overlaps.emplace(file.packages, &file);
    }
  }
  for (const auto& [packages, file] : overlaps) {
    check_overlap(input, *file, report);
  }
  check_numpy(input, report);
}

}  // namespace

Check package_builds_check() {
  return {.topic = Topic::packages,
          .causes = {cause::ext_kernels_missing, cause::cuda_packages_overlap, cause::numpy_abi_mismatch},
          .needs = {Fact::environment},
          .run = check_package_builds};
}

}  // namespace gpuready::checks
