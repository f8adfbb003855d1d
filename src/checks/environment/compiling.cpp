// Whether the packages that compile code at run time will find what they need.
#include "catalog/cause_ids.h"
#include "checks/fix_values.h"
#include "checks/toolchain.h"
#include "formats/packaging/version.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::checks {
namespace {

// torch's spelling: "8.0;8.6+PTX 9.0a", or names such as "Hopper".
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

void judge_architectures(const CheckInput& input, const BuildNeeds& needs, report::Report& report) {
  const std::string text = input.snapshot.variable("TORCH_CUDA_ARCH_LIST").value_or("");
  const ArchList list = parse_arch_list(text, input.catalog.cuda.arch_names);
  Strings wanted;
  std::vector<int> capabilities;
  for (const snapshot::TargetGpu& gpu :
       filtered(input.target.gpus, [](const snapshot::TargetGpu& g) { return g.capability.has_value(); })) {
    add_once(wanted, formats::capability_text(*gpu.capability));
    add_once(capabilities, *gpu.capability);
  }
  const report::FixValues values =
      wanted.empty() ? report::FixValues() : report::FixValues{{fix::arch_list, {join(wanted, ";")}}};
  const std::string setting = input.snapshot.describe_variable("TORCH_CUDA_ARCH_LIST");
  const bool sees_gpu = snapshot::driver_is_reachable(input.snapshot.machine) &&
                        !snapshot::visible_gpus(input.snapshot, input.catalog).gpus.empty();
  if (list.invalid) {
    report.add({cause::arch_list_invalid,
                report::Severity::warning,
                needs.subject,
                fmt::format("torch does not understand '{}' in the list of architectures to compile for.",
                            *list.invalid),
                {setting},
                values});
  } else if ((trim(text).empty() || text == "native") && !sees_gpu) {
    report.add({cause::arch_list_empty,
                report::Severity::warning,
                needs.subject,
                "It compiles CUDA code, and with no GPU visible torch cannot tell for which. The build dies "
                "with an IndexError.",
                {"TORCH_CUDA_ARCH_LIST is not set, and no GPU is visible here"},
                values});
  } else if (!list.builds.empty() && !list.has_names && !all(capabilities, [&](int gpu) {
               return any(list.builds, [&](const formats::GpuCode& code) {
                 return input.catalog.cuda.runs_on(code, gpu);
               });
             })) {
    report.add({cause::gpu_arch_unsupported,
                report::Severity::warning,
                needs.subject,
                fmt::format("What it compiles will not run on {}.", input.target.describe_gpus()),
                {setting},
                {{fix::arch_list, {text + ";" + join(wanted, ";")}}}});
  }
  judge_nvcc_architectures(input, needs,
                           list.builds.empty()
                               ? capabilities
                               : mapped(list.builds, [](const formats::GpuCode& code) { return code.arch; }),
                           report);
}

void judge_locks(const CheckInput& input, const snapshot::Environment& environment, report::Report& report) {
  // Another node may be building in a shared home folder, so a young lock is left alone.
  constexpr std::int64_t k_longest_build = 900;
  report::Finding finding{
      cause::jit_lock_stale, report::Severity::warning, "torch extensions",
      "A build that was killed left its lock behind. The next one will wait for it for ever, and "
      "print nothing."};
  for (const snapshot::BuildLock& lock : input.snapshot.machine.toolchain.locks) {
    if (!lock.held && lock.seconds_old > k_longest_build) {
      finding.evidence.push_back(fmt::format("{} is {} minutes old, and no process here has it open",
                                             lock.path, lock.seconds_old / 60));
      finding.values[fix::locks].push_back(lock.path);
    }
  }
  if (!finding.evidence.empty() &&
      formats::is_older(environment.torch->version, input.catalog.torch.real_build_locks_from)) {
    report.add(std::move(finding));
  }
}

}  // namespace

void check_compiling(const CheckInput& input, const snapshot::Environment& environment,
                     report::Report& report) {
  Strings host_builders;
  Strings cuda_builders;
  BuildNeeds needs{.torch_cuda = environment.torch ? environment.torch->cuda : std::nullopt,
                   .environment = &environment};
  for (const snapshot::Package& package : environment.packages) {
    const catalog::PackageKnowledge known = input.catalog.about(package.name);
    if (known.compiles != catalog::RunTimeBuild::nothing) {
      (known.compiles == catalog::RunTimeBuild::cuda_code ? cuda_builders : host_builders)
          .push_back(package.title());
    }
    // A package without its kernels has yet to be built.
    const bool builds =
        known.compiles == catalog::RunTimeBuild::cuda_code || lacks_kernels(environment, known);
    if (builds && known.needs_exact_toolkit_from &&
        formats::major_of(needs.torch_cuda.value_or("")) >= *known.needs_exact_toolkit_from) {
      needs.exact_toolkit_for = package.title();
    }
  }
  const bool cpu_only = environment.torch && !environment.torch->cuda;
  needs.cuda = !cuda_builders.empty() && !cpu_only;
  append(cuda_builders, host_builders);
  needs.subject = format_list(cuda_builders, 3);
  if (!cuda_builders.empty()) {
    judge_host_tools(input, needs, report);
  }
  if (needs.cuda || needs.exact_toolkit_for) {
    judge_toolkit(input, needs, report);
  }
  if (needs.cuda) {
    judge_architectures(input, needs, report);
  }
  if (environment.torch) {
    judge_locks(input, environment, report);
  }
}

}  // namespace gpuready::checks
