// Whether each package has kernels for the target's GPUs. A package is judged as a whole, because many have
// one library for each GPU generation and choose at run time.
#include <map>

#include "checks/package_remedies.h"
#include "checks/registry.h"
#include "formats/packaging/version.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

using Binaries = std::vector<const snapshot::Binary*>;

// Best first.
enum class Support { native, ptx, ptx_too_new, none };

struct Coverage {
  Support support = Support::none;
  std::string driver_needed;  // to compile the PTX

  bool operator<(const Coverage& other) const { return support < other.support; }
};

Coverage code_coverage(const CheckInput& input, const formats::GpuCode& code, int capability) {
  const auto& torch = input.environment().torch;
  if (!input.catalog.cuda.runs_on(code, capability, torch ? torch->cuda.value_or("") : "")) {
    return {};
  }
  if (!code.is_ptx()) {
    return {Support::native};
  }
  const std::string needed = input.catalog.cuda.driver_for_ptx(code.ptx_version).value_or("");
  return {formats::is_older(input.target.driver.value_or(""), needed) ? Support::ptx_too_new : Support::ptx,
          needed};
}

Coverage library_coverage(const CheckInput& input, const snapshot::Binary& binary, int capability) {
  Coverage best;
  std::int64_t running = 0;
  std::int64_t total = 0;
  bool only_extras = true;
  for (const formats::KernelGroup& group : binary.kernels) {
    Coverage coverage;
    for (const formats::GpuCode& code : group.builds) {
      coverage = std::min(coverage, code_coverage(input, code, capability));
    }
    total += group.containers;
    if (coverage.support != Support::none) {
      running += group.containers;
      only_extras &= all(binary.kernels.front().builds,
                         [&](const formats::GpuCode& code) { return has(group.builds, code); });
    }
    best = std::min(best, coverage);
  }
  // torch builds a few kernels for extra GPUs beyond its main list. Those are not enough to run on these
  // GPUs.
  return only_extras && running * 5 <= total ? Coverage() : best;
}

std::string describe_kernels(const snapshot::Environment& environment, const snapshot::Binary& binary) {
  Strings names;
  for (const formats::GpuCode& code : binary.kernels.front().builds) {
    add_once(names, code.name());
  }
  return tr("{library} is built for {architectures}", environment.short_path(binary.path),
            format_list(names, 12));
}

void check_package_code(const CheckInput& input, const snapshot::TargetGpu& gpu, const Binaries& binaries,
                        Report& report) {
  const snapshot::Environment& environment = input.environment();
  const std::string& package = binaries.front()->package;
  const int arch = *gpu.capability;
  std::multimap<Coverage, const snapshot::Binary*> ranked;
  for (const snapshot::Binary* binary : binaries) {
    ranked.emplace(library_coverage(input, *binary, arch), binary);
  }
  Finding finding{cause::gpu_arch_unsupported, Severity::error, environment.title_of(package)};
  for (const auto& [coverage, binary] : ranked) {
    if (coverage.support >= Support::ptx_too_new && finding.evidence.size() < 4) {
      finding.evidence.push_back(describe_kernels(environment, *binary));
    }
  }
  const auto& [best, best_binary] = *ranked.begin();
  if (best.support == Support::ptx_too_new) {
    finding.id = cause::driver_too_old;
    finding.summary =
        tr("Its only code for the {gpu} (sm_{arch}) is PTX that driver {driver} is too old to compile.",
           gpu.name, arch, *input.target.driver);
    finding.values[fix::driver] = {best.driver_needed};
    report.add(std::move(finding));
  } else if (best.support == Support::none) {
    finding.summary = tr("It has no GPU code that runs on the {gpu} (sm_{arch}).", gpu.name, arch);
    finding.values[fix::arch] = {formats::capability_text(arch)};
    report::FixValues& values = add_package_finding(input, package, std::move(finding), report).values;
    values[package == "torch" || values.contains(fix::matching) ? fix::part_of_torch : fix::extension] = {};
  } else if (!finding.evidence.empty()) {
    finding.severity = Severity::note;
    finding.summary =
        tr("Only some of its libraries can run on the {gpu} (sm_{arch}); the others are for other GPUs "
           "or drivers.",
           gpu.name, arch);
    report.add(std::move(finding));
  } else if (package == "torch" && best.support == Support::ptx) {
    finding.severity = Severity::warning;
    finding.summary =
        tr("It has only PTX for the {gpu} (sm_{arch}), which the driver must compile first; that can "
           "take many minutes.",
           gpu.name, arch);
    finding.evidence = {describe_kernels(environment, *best_binary)};
    finding.values[fix::part_of_torch] = {};
    add_package_finding(input, package, std::move(finding), report);
  }
}

std::map<std::string, Binaries> libraries_with_kernels(const CheckInput& input, Report& report) {
  const snapshot::Environment& environment = input.environment();
  std::map<std::string, Binaries> by_package;
  for (const snapshot::Binary& binary : environment.binaries) {
    if (binary.use == snapshot::Use::unlikely ||
        (binary.package == "torch" &&
         !matches_any(input.catalog.libraries.torch_kernels, catalog::library_stem(binary.path)))) {
      continue;
    }
    if (!binary.kernels.empty()) {
      by_package[binary.package].push_back(&binary);
    } else if (binary.kernels_problem) {
      report.skip({cause::gpu_arch_unsupported},
                  fmt::format("{}: {}", environment.short_path(binary.path), *binary.kernels_problem));
    } else if (binary.tail_missing) {
      report.skip({cause::gpu_arch_unsupported},
                  tr("{library}: its section table is missing", environment.short_path(binary.path)));
    }
  }
  if (environment.torch && environment.torch->cuda && !by_package.contains("torch")) {
    report.skip({cause::gpu_arch_unsupported}, tr("torch's own GPU code could not be read"));
  }
  return by_package;
}

void check_gpu_code(const CheckInput& input, Report& report) {
  const std::map<std::string, Binaries> libraries = libraries_with_kernels(input, report);
  std::vector<int> done;
  for (const snapshot::TargetGpu& gpu : input.target.gpus) {
    if (!gpu.capability) {
      report.skip({cause::gpu_arch_unsupported}, tr("the architecture of {gpu} is unknown", gpu.name));
    } else if (!has(done, *gpu.capability)) {
      done.push_back(*gpu.capability);
      // Some packages refuse an old GPU whatever code they have.
      std::map<std::string, Binaries> remaining = libraries;
      for (const snapshot::Package& package : input.environment().packages) {
        if (const auto known = input.catalog.about(package.name); *gpu.capability < known.oldest_capability) {
          report.add(snapshot::gpu_limit_finding(package.title(), known, gpu));
          remaining.erase(package.name);
        }
      }
      for (const auto& [name, binaries] : remaining) {
        check_package_code(input, gpu, binaries, report);
      }
    }
  }
}

}  // namespace

Check gpu_code_check() {
  return {.topic = Topic::packages,
          .causes = {cause::gpu_arch_unsupported, cause::driver_too_old},
          .needs = {Fact::environment, Fact::target_gpu},
          .run = check_gpu_code};
}

}  // namespace gpuready::checks
