// Whether each package has kernels for the GPU. A package is judged as a whole, since many ship one library
// for each generation and choose at run time.
#include <map>

#include "catalog/cause_ids.h"
#include "checks/package_remedies.h"
#include "formats/packaging/version.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

enum class Support { native, compiled_on_load, ptx_too_new, none };

struct Coverage {
  const snapshot::Binary* binary;
  Support support = Support::none;
  std::string driver_needed;
};

class KernelJudge {
public:
  KernelJudge(const CheckInput& input, int capability, std::string cuda)
      : m_input(input), m_capability(capability), m_cuda(std::move(cuda)) {}

  Coverage cover(const snapshot::Binary& binary) const {
    Coverage best{&binary};
    std::int64_t running = 0;
    std::int64_t total = 0;
    bool only_extras = true;
    for (const formats::KernelGroup& group : binary.kernels) {
      const Coverage coverage = cover(binary, group);
      total += group.containers;
      if (coverage.support != Support::none) {
        running += group.containers;
        only_extras &= all(binary.kernels.front().builds,
                           [&](const formats::GpuCode& code) { return has(group.builds, code); });
      }
      best = coverage.support < best.support ? coverage : best;
    }
    // torch builds a few kernels for more GPUs than the rest, which does not make it run on them.
    return only_extras && running * 5 <= total ? Coverage{&binary} : best;
  }

private:
  Coverage cover(const snapshot::Binary& binary, const formats::KernelGroup& group) const {
    Coverage best{&binary};
    const auto& driver = m_input.target.driver;
    for (const formats::GpuCode& code : group.builds) {
      if (m_input.catalog.cuda.runs_on(code, m_capability, m_cuda)) {
        const auto needed =
            code.is_ptx() ? m_input.catalog.cuda.driver_for_ptx(code.ptx_version) : std::nullopt;
        const Support support = !code.is_ptx() ? Support::native
                                : needed && driver && formats::is_older(*driver, *needed)
                                    ? Support::ptx_too_new
                                    : Support::compiled_on_load;
        best = support < best.support ? Coverage{&binary, support, needed.value_or("")} : best;
      }
    }
    return best;
  }

  const CheckInput& m_input;
  int m_capability;
  std::string m_cuda;
};

std::string describe_kernels(const snapshot::Environment& environment, const snapshot::Binary& binary) {
  Strings names;
  for (const formats::GpuCode& code : binary.kernels.front().builds) {
    add_once(names, code.name());
  }
  return fmt::format("{} is built for {}", environment.short_path(binary.path), format_list(names, 12));
}

void judge_package(const CheckInput& input, const snapshot::Environment& environment,
                   const snapshot::TargetGpu& gpu, const std::vector<const snapshot::Binary*>& binaries,
                   report::Report& report) {
  const std::string& package = binaries.front()->package;
  const KernelJudge judge(input, *gpu.capability,
                          environment.torch ? environment.torch->cuda.value_or("") : "");
  std::vector<Coverage> coverages =
      mapped(binaries, [&](const snapshot::Binary* binary) { return judge.cover(*binary); });
  std::stable_sort(coverages.begin(), coverages.end(),
                   [](const Coverage& a, const Coverage& b) { return a.support < b.support; });
  const Coverage& best = coverages.front();
  const bool partly = best.support < Support::ptx_too_new;
  Strings evidence;
  for (const Coverage& coverage : coverages) {
    if (coverage.support >= Support::ptx_too_new && evidence.size() < 4) {
      evidence.push_back(describe_kernels(environment, *coverage.binary));
    }
  }
  const std::string title = environment.title_of(package);
  const std::string gpu_text = fmt::format("the {} (sm_{})", gpu.name, *gpu.capability);
  if (best.support == Support::ptx_too_new) {
    report.add({cause::driver_too_old,
                report::Severity::error,
                title,
                fmt::format("Its only code for {} is PTX that driver {} is too old to compile.", gpu_text,
                            *input.target.driver),
                evidence,
                {{fix::driver, {best.driver_needed}}}});
  } else if (!partly) {
    report::Finding finding =
        with_package_remedies({cause::gpu_arch_unsupported,
                               report::Severity::error,
                               title,
                               fmt::format("It has no GPU code that runs on {}.", gpu_text),
                               evidence,
                               {{fix::arch, {formats::capability_text(*gpu.capability)}}}},
                              input, environment, package);
    finding.values[package == "torch" || finding.values.contains(fix::matching) ? fix::part_of_torch
                                                                                : fix::extension] = {};
    report.add(std::move(finding));
  } else if (!evidence.empty()) {
    report.add(
        {cause::gpu_arch_unsupported, report::Severity::note, title,
         fmt::format("Only some of its libraries can run on {}; the others are for other GPUs or drivers.",
                     gpu_text),
         evidence});
  } else if (package == "torch" && best.support == Support::compiled_on_load) {
    report.add(with_package_remedies(
        {cause::gpu_arch_unsupported,
         report::Severity::warning,
         title,
         fmt::format(
             "It has only PTX for {}, which the driver must compile first; that can take many minutes.",
             gpu_text),
         {describe_kernels(environment, *best.binary)},
         {{fix::part_of_torch, {}}}},
        input, environment, package));
  }
}

// Returns whether the package is refused.
bool judge_own_limit(const CheckInput& input, const snapshot::Package& package,
                     const snapshot::TargetGpu& gpu, report::Report& report) {
  const catalog::PackageKnowledge known = input.catalog.about(package.name);
  if (*gpu.capability >= known.oldest_capability) {
    return false;
  }
  report.add(snapshot::gpu_limit_finding(package.title(), known, gpu));
  return true;
}

}  // namespace

void check_gpu_code(const CheckInput& input, const snapshot::Environment& environment,
                    report::Report& report) {
  std::map<std::string, std::vector<const snapshot::Binary*>> packages;
  for (const snapshot::Binary& binary : environment.binaries) {
    const bool counts = binary.use != snapshot::Use::unlikely &&
                        (binary.package != "torch" || matches_any(input.catalog.libraries.torch_kernels,
                                                                  catalog::library_stem(binary.path)));
    if (counts && !binary.kernels.empty()) {
      packages[binary.package].push_back(&binary);
    } else if (counts && (binary.kernels_problem || binary.tail_missing)) {
      report.skip({cause::gpu_arch_unsupported},
                  fmt::format("{}: {}", environment.short_path(binary.path),
                              binary.kernels_problem.value_or("its section table is missing")));
    }
  }
  if (input.target.gpus.empty()) {
    report.skip({cause::gpu_arch_unsupported}, "there is no GPU to compare with; name one with --gpu");
  } else if (environment.torch && environment.torch->cuda && !packages.contains("torch")) {
    report.skip({cause::gpu_arch_unsupported}, "torch's own GPU code could not be read");
  }
  std::vector<int> judged;
  for (const snapshot::TargetGpu& gpu : input.target.gpus) {
    if (!gpu.capability) {
      report.skip({cause::gpu_arch_unsupported}, fmt::format("the architecture of {} is unknown", gpu.name));
    } else if (!has(judged, *gpu.capability)) {
      judged.push_back(*gpu.capability);
      auto unrefused = packages;
      for (const snapshot::Package& package : environment.packages) {
        if (judge_own_limit(input, package, gpu, report)) {
          unrefused.erase(package.name);
        }
      }
      for (const auto& [name, binaries] : unrefused) {
        judge_package(input, environment, gpu, binaries, report);
      }
    }
  }
}

}  // namespace gpuready::checks
