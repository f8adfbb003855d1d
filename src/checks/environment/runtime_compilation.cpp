// Whether the packages that compile code at run time will find what they need.
#include "checks/registry.h"
#include "checks/toolchain.h"
#include "formats/packaging/version.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

// TORCH_CUDA_ARCH_LIST: "8.0;8.6+PTX 9.0a", or names such as "Hopper".
struct ArchList {
  std::vector<formats::GpuCode> builds;
  std::optional<std::string> invalid;
  bool has_names = false;
};

ArchList parse_arch_list(const std::string& text, const Strings& names) {
  ArchList list;
  const std::string spaced = replace_all(text, ";", " ");
  for (std::string_view entry : words(spaced)) {
    const bool ptx = entry.ends_with("+PTX");
    std::string_view number = entry.substr(0, entry.size() - (ptx ? 4 : 0));
    const std::string suffix = number.ends_with('a') ? "a" : "";
    number.remove_suffix(suffix.size());
    const auto arch = number.size() >= 3 && number.size() <= 4 && number[number.size() - 2] == '.'
                          ? parse_integer(replace_all(number, ".", ""))
                          : std::nullopt;
    if (arch) {
      list.builds.push_back({static_cast<int>(*arch), suffix, ptx ? "0" : ""});
    } else if (has(names, entry)) {
      list.has_names = true;
    } else {
      list.invalid = entry;
    }
  }
  return list;
}

void check_arch_list(const CheckInput& input, const BuildNeeds& needs, Report& report) {
  const std::string text = input.snapshot.variable("TORCH_CUDA_ARCH_LIST").value_or("");
  const ArchList list = parse_arch_list(text, input.catalog.cuda.arch_names);
  Strings wanted;
  std::vector<int> capabilities;
  for (const snapshot::TargetGpu& gpu : input.target.gpus) {
    if (gpu.capability) {
      add_once(wanted, formats::capability_text(*gpu.capability));
      add_once(capabilities, *gpu.capability);
    }
  }
  Finding finding{cause::arch_list_invalid, Severity::warning, needs.subject};
  finding.evidence = {input.snapshot.describe_variable("TORCH_CUDA_ARCH_LIST")};
  if (!wanted.empty()) {
    finding.values[fix::arch_list] = {join(wanted, ";")};
  }
  const bool sees_gpu = snapshot::driver_is_reachable(input.snapshot.machine) &&
                        !snapshot::visible_gpus(input.snapshot, input.catalog).gpus.empty();
  const auto is_covered = [&](int capability) {
    return any(list.builds,
               [&](const formats::GpuCode& code) { return input.catalog.cuda.runs_on(code, capability); });
  };
  if (list.invalid) {
    finding.summary =
        tr("torch does not understand '{entry}' in the list of architectures to compile for.", *list.invalid);
    report.add(std::move(finding));
  } else if ((trim(text).empty() || text == "native") && !sees_gpu) {
    finding.id = cause::arch_list_empty;
    finding.summary =
        tr("It compiles CUDA code, and with no GPU visible torch cannot tell for which. The build dies "
           "with an IndexError.");
    finding.evidence = {tr("TORCH_CUDA_ARCH_LIST is not set, and no GPU is visible here")};
    report.add(std::move(finding));
  } else if (!list.builds.empty() && !list.has_names && !all(capabilities, is_covered)) {
    finding.id = cause::gpu_arch_unsupported;
    finding.summary = tr("What it compiles will not run on {gpus}.", input.target.describe_gpus());
    finding.values[fix::arch_list] = {text + ";" + join(wanted, ";")};
    report.add(std::move(finding));
  }
  const std::vector<int> listed = mapped(list.builds, [](const formats::GpuCode& code) { return code.arch; });
  judge_nvcc_architectures(input, needs, listed.empty() ? capabilities : listed, report);
}

void check_build_locks(const CheckInput& input, Report& report) {
  // Another node may be building in a shared home folder, so a recent lock is not reported.
  constexpr std::int64_t k_longest_build_seconds = 900;
  Finding finding{cause::jit_lock_stale, Severity::warning, tr("torch extensions"),
                  tr("A build that was killed left its lock behind. The next one will wait for it for ever, "
                     "and print nothing.")};
  for (const snapshot::BuildLock& lock : input.snapshot.machine.toolchain.locks) {
    if (!lock.held && lock.seconds_old > k_longest_build_seconds) {
      finding.evidence.push_back(tr_plural("{path} is {count} minute old, and no process here has it open",
                                           "{path} is {count} minutes old, and no process here has it open",
                                           lock.seconds_old / 60, lock.path));
      finding.values[fix::locks].push_back(lock.path);
    }
  }
  if (!finding.evidence.empty()) {
    report.add(std::move(finding));
  }
}

void check_runtime_compilation(const CheckInput& input, Report& report) {
  const snapshot::Environment& environment = input.environment();
  Strings host_packages;
  Strings cuda_packages;
  BuildNeeds needs{.torch_cuda = environment.torch ? environment.torch->cuda : std::nullopt,
                   .environment = &environment};
  for (const snapshot::Package& package : environment.packages) {
    const catalog::PackageKnowledge known = input.catalog.about(package.name);
    if (known.compiles == catalog::RunTimeBuild::cuda_code) {
      cuda_packages.push_back(package.title());
    } else if (known.compiles == catalog::RunTimeBuild::host_code) {
      host_packages.push_back(package.title());
    }
    // A package without its kernels still has to be built.
    const bool builds =
        known.compiles == catalog::RunTimeBuild::cuda_code || environment.lacks_all_of(known.kernel_modules);
    if (builds && known.needs_exact_toolkit_from &&
        formats::major_of(needs.torch_cuda.value_or("")) >= *known.needs_exact_toolkit_from) {
      needs.exact_toolkit_for = package.title();
    }
  }
  const bool cpu_only = environment.torch && !environment.torch->cuda;
  needs.cuda = !cuda_packages.empty() && !cpu_only;
  append(cuda_packages, host_packages);
  needs.subject = format_list(cuda_packages, 3);
  if (!cuda_packages.empty()) {
    judge_host_tools(input, needs, report);
  }
  if (needs.cuda || needs.exact_toolkit_for) {
    judge_toolkit(input, needs, report);
  }
  if (needs.cuda) {
    check_arch_list(input, needs, report);
  }
  if (environment.torch &&
      formats::is_older(environment.torch->version, input.catalog.torch.real_build_locks_from)) {
    check_build_locks(input, report);
  }
}

}  // namespace

Check runtime_compilation_check() {
  return {.topic = Topic::packages,
          .causes = {cause::host_compiler_unsupported, cause::build_tool_missing, cause::header_missing,
                     cause::cuda_toolkit_missing, cause::toolkit_torch_mismatch, cause::nvcc_arch_unsupported,
                     cause::arch_list_invalid, cause::arch_list_empty, cause::gpu_arch_unsupported,
                     cause::jit_lock_stale},
          .needs = {Fact::environment},
          .run = check_runtime_compilation};
}

}  // namespace gpuready::checks
