#include "snapshot/target.h"

#include "catalog/cause_ids.h"
#include "formats/packaging/version.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::snapshot {
namespace {

void add_gpu(Target& target, TargetGpu gpu) {
  if (auto* same = find_by_name(target.gpus, gpu.name)) {
    same->count += gpu.count;
  } else {
    target.gpus.push_back(std::move(gpu));
  }
}

Result<void> add_named_gpu(Target& target, std::string_view text, const catalog::Catalog& catalog) {
  const auto [name, count_text] = split_once(text, ":");
  const auto count = contains(text, ":") ? parse_integer(trim(count_text)) : 1;
  if (!count || *count < 1 || *count > 1'000'000) {
    return fail("--gpu {value}: the count after the colon must be a positive number, as in A100:2", text);
  }
  const auto model = catalog.gpu_named(name);
  if (!model) {
    const Strings names = mapped(catalog.gpu, [](const auto& entry) { return entry.first; });
    const std::string guess = did_you_mean(name, names);
    return fail(
        Error{join_sentences({tr("--gpu {value}: no such GPU is known.", text),
                              guess.empty() ? tr("The known ones are {names}.", join(names, ", ")) : guess,
                              tr("For another NVIDIA GPU, give the number that `nvidia-smi "
                                 "--query-gpu=compute_cap --format=csv` prints "
                                 "there, as in --gpu 8.6")})});
  }
  add_gpu(target, {model->name, model->capability, static_cast<int>(*count)});
  if (!model->platform.empty() && model->platform != target.platform) {
    target.platform = model->platform;
    target.platform_implied = true;
  }
  return {};
}

Result<void> check_version_flags(const TargetFlags& flags) {
  const auto is_outside = [](const std::optional<std::string>& version, int lowest_major, int highest_major) {
    return version &&
           (formats::major_of(*version) < lowest_major || formats::major_of(*version) > highest_major);
  };
  if (is_outside(flags.driver, 100, 9999)) {
    return fail("--driver {value}: expected a version such as 570.86.15 (the Driver Version of nvidia-smi)",
                *flags.driver);
  }
  if (is_outside(flags.toolkit, 8, 99)) {
    return fail("--toolkit {value}: expected a version such as 12.8", *flags.toolkit);
  }
  if (is_outside(flags.glibc, 2, 9)) {
    return fail("--glibc {value}: expected a version such as 2.28", *flags.glibc);
  }
  return {};
}

}  // namespace

std::string Target::describe_gpus() const {
  return format_list(mapped(gpus, [](const TargetGpu& gpu) {
    const std::string name = gpu.count > 1 ? fmt::format("{} x {}", gpu.count, gpu.name) : gpu.name;
    return gpu.capability ? tr("{gpu} (compute capability {capability})", name,
                               formats::capability_text(*gpu.capability))
                          : tr("{gpu} (compute capability unknown)", name);
  }));
}

report::Finding gpu_limit_finding(const std::string& subject, const catalog::PackageKnowledge& package,
                                  const TargetGpu& gpu) {
  report::Finding finding{
      cause::gpu_arch_unsupported,
      report::Severity::error,
      subject,
      tr("It does not run on the {gpu}.", gpu.name),
      {tr("it needs compute capability {needed} or higher, and the {gpu} has {capability}",
          formats::capability_text(package.oldest_capability), gpu.name,
          formats::capability_text(*gpu.capability))},
      {{fix::capability, {formats::capability_text(package.oldest_capability)}}}};
  if (package.without_it) {
    finding.values[fix::without_it] = {*package.without_it};
  }
  return finding;
}

void judge_driver_age(const Target& target, const catalog::Catalog& catalog, report::Report& report) {
  if (!target.named || !target.driver) {
    return;
  }
  for (const TargetGpu& gpu : target.gpus) {
    const auto first_cuda = catalog.cuda.nearest_release_for(gpu.capability.value_or(0), "0");
    const int branch =
        first_cuda ? formats::major_of(catalog.cuda.release.at(*first_cuda).ships_with_driver) : 0;
    if (gpu.capability >= 80 && formats::major_of(*target.driver) < branch) {
      report.add({cause::driver_too_old,
                  report::Severity::warning,
                  gpu.name,
                  tr("Driver {driver} is older than this GPU, and will not recognise it.", *target.driver),
                  {tr("compute capability {capability} came with CUDA {cuda} and driver {driver}",
                      formats::capability_text(*gpu.capability), *first_cuda, branch)},
                  {{fix::driver, {std::to_string(branch)}}}});
    }
  }
}

TargetFlags flags_for(const Target& target, const catalog::Catalog& catalog) {
  TargetFlags flags{.driver = target.driver, .platform = target.platform, .toolkit = target.toolkit};
  for (const TargetGpu& gpu : target.gpus) {
    if (const auto model = catalog.gpu_named(gpu.name); model || gpu.capability) {
      flags.gpus.push_back(
          fmt::format("{}:{}", model ? model->name : fmt::format("sm_{}", *gpu.capability), gpu.count));
    }
  }
  return flags;
}

Target target_of(const Snapshot& snapshot, const catalog::Catalog& catalog) {
  const Machine& machine = snapshot.machine;
  Target target{.driver = effective_driver(machine), .platform = machine.platform, .glibc = machine.glibc};
  const std::vector<Gpu> visible = visible_gpus(snapshot, catalog).gpus;
  for (const Gpu& gpu : visible.empty() ? machine_gpus(machine, catalog) : visible) {
    add_gpu(target, {gpu.name, gpu.capability});
  }
  return target;
}

Result<Target> apply_flags(Target target, const TargetFlags& flags, const catalog::Catalog& catalog) {
  TRY(check_version_flags(flags));
  if (!flags.gpus.empty()) {
    // Another GPU is in another machine, whose driver is unknown unless a snapshot gave it.
    if (!target.named) {
      target.driver.reset();
    }
    target.gpus.clear();
  }
  for (const std::string& gpu : flags.gpus) {
    TRY(add_named_gpu(target, gpu, catalog));
  }
  if (flags.platform) {
    const std::string platform = lower(trim(*flags.platform));
    const bool is_x86 = platform == "x86_64" || platform == "x86-64" || platform == "amd64";
    if (!is_x86 && platform != "aarch64" && platform != "arm64") {
      return fail("--platform {value}: expected x86_64 or aarch64", *flags.platform);
    }
    target.platform = is_x86 ? "x86_64" : "aarch64";
    target.platform_implied = false;
  }
  if (flags.driver) {
    target.driver = trim(*flags.driver);
  }
  if (flags.toolkit) {
    target.toolkit = formats::major_minor(*flags.toolkit);
  }
  target.glibc = flags.glibc.value_or(target.glibc);
  target.named |= !flags.gpus.empty() || flags.driver || flags.platform;
  return target;
}

}  // namespace gpuready::snapshot
