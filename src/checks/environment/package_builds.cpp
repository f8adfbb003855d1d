// Packages that installed without complaint, but not as they must be.
#include <map>

#include "catalog/cause_ids.h"
#include "checks/package_remedies.h"
#include "formats/packaging/version.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

void judge_kernels(const CheckInput& input, const snapshot::Environment& environment,
                   const snapshot::Package& package, report::Report& report) {
  const catalog::PackageKnowledge known = input.catalog.about(package.name);
  if (!lacks_kernels(environment, known)) {
    return;
  }
  report::Finding finding{
      cause::ext_kernels_missing,
      known.imports_its_kernels ? report::Severity::error : report::Severity::warning,
      package.title(),
      known.imports_its_kernels
          ? "It was installed without its GPU kernels, and cannot be imported."
          : "It was installed without its GPU kernels, so whatever uses them will fail.",
      {fmt::format("there is no {} module in the environment", join(known.kernel_modules, " or "))}};
  if (!known.impostor_requires.empty() && any(package.requirements, [&](const std::string& line) {
        return line.starts_with(known.impostor_requires);
      })) {
    finding.summary = "This is an unrelated package of the same name from PyPI, not NVIDIA's.";
  }
  report.add(with_package_remedies(std::move(finding), input, environment, package.name));
}

void judge_overlaps(const CheckInput& input, const snapshot::Environment& environment,
                    report::Report& report) {
  std::map<Strings, std::vector<const snapshot::SharedFile*>> by_owners;
  for (const snapshot::SharedFile& file : environment.shared_files) {
    const auto for_cuda = [](const std::string& name) {
      return contains(name, "-cu1") || contains(name, "-cuda1");
    };
    if (input.catalog.libraries.is_cuda(file.path) || any(file.packages, for_cuda)) {
      by_owners[file.packages].push_back(&file);
    }
  }
  for (const auto& [packages, files] : by_owners) {
    const snapshot::SharedFile& file = *files.front();
    report::Finding finding{
        cause::cuda_packages_overlap,
        report::Severity::warning,
        format_list(packages),
        "They install the same files, so whichever came last has overwritten the other.",
        {fmt::format("{} is listed by each{}", environment.short_path(file.path),
                     file.written_by.empty() ? "" : "; the one on disk is " + file.written_by + "'s")}};
    const std::string suffix =
        fmt::format("{}", environment.torch ? formats::major_of(environment.torch->cuda.value_or("")) : 0);
    const auto* wanted = first(packages, [&](const std::string& name) {
      return name.ends_with("cu" + suffix) || name.ends_with("cuda" + suffix + "x");
    });
    const std::string on_disk =
        file.written_by.substr(std::min(file.written_by.size(), file.written_by.rfind("-cu") + 3));
    if (input.target.driver && input.catalog.cuda.driver_runs(*input.target.driver, on_disk) == false) {
      finding.severity = report::Severity::error;
      finding.evidence.push_back(fmt::format("that build is for CUDA {}, which driver {} cannot run", on_disk,
                                             *input.target.driver));
    }
    const std::string& kept = wanted != nullptr ? *wanted : packages.back();
    finding.values[fix::others] = filtered(packages, [&](const std::string& name) { return name != kept; });
    report.add(with_package_remedies(std::move(finding), input, environment, kept));
  }
}

void judge_numpy(const CheckInput& input, const snapshot::Environment& environment, report::Report& report) {
  const snapshot::Package* numpy = environment.package("numpy");
  const auto add = [&](const std::string& package, const std::string& evidence) {
    report.add(with_package_remedies(
        {cause::numpy_abi_mismatch,
         report::Severity::error,
         environment.title_of(package),
         fmt::format("It was compiled against NumPy 1, and cannot work with the installed NumPy {}.",
                     numpy->version),
         {evidence}},
        input, environment, package));
  };
  if (numpy == nullptr || formats::major_of(numpy->version) < 2) {
    return;
  }
  for (const snapshot::PathProblem& module : environment.numpy1_modules) {
    add(module.package,
        fmt::format("{} looks only for numpy.core._multiarray_umath", environment.short_path(module.path)));
  }
  for (const snapshot::Package& package : environment.packages) {
    const auto first_good = input.catalog.about(package.name).numpy2_from;
    if (first_good && formats::is_older(package.version, *first_good) &&
        !any(environment.numpy1_modules,
             [&](const snapshot::PathProblem& m) { return m.package == package.name; })) {
      add(package.name, fmt::format("{} supports NumPy 2 from release {} on", package.name, *first_good));
    }
  }
}

}  // namespace

bool lacks_kernels(const snapshot::Environment& environment, const catalog::PackageKnowledge& known) {
  return !known.kernel_modules.empty() && !any(known.kernel_modules, [&](const std::string& module) {
    return has(environment.top_level_extensions, module);
  });
}

void check_package_builds(const CheckInput& input, const snapshot::Environment& environment,
                          report::Report& report) {
  for (const snapshot::Package& package : environment.packages) {
    judge_kernels(input, environment, package, report);
  }
  judge_overlaps(input, environment, report);
  judge_numpy(input, environment, report);
}

}  // namespace gpuready::checks
