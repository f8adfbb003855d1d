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
  if (auto* same = first(target.gpus, [&](const TargetGpu& known) { return known.name == gpu.name; })) {
    same->count += gpu.count;
  } else {
    target.gpus.push_back(std::move(gpu));
  }
}

Result<void> add_named_gpu(Target& target, std::string_view text, const catalog::Catalog& catalog) {
  const auto [name, count_text] = split_once(text, ":");
  const auto count = contains(text, ":") ? parse_integer(trim(count_text)) : 1;
  if (!count || *count < 1 || *count > 1'000'000) {
    return fail("--gpu {}: the count after the colon must be a positive number, as in A100:2", text);
  }
  const auto model = catalog.gpu_named(name);
  if (!model) {
    const Strings names = mapped(catalog.gpu, [](const auto& entry) { return entry.first; });
    const std::string guess = did_you_mean(name, names);
    return fail(
        "--gpu {}: no such GPU is known. {} For another NVIDIA GPU, give the number that `nvidia-smi "
        "--query-gpu=compute_cap --format=csv` prints there, as in --gpu 8.6",
        text, guess.empty() ? fmt::format("The known ones are {}.", join(names, ", ")) : guess);
  }
  add_gpu(target, {model->name, model->capability, static_cast<int>(*count)});
  if (!model->platform.empty() && model->platform != target.platform) {
    target.platform = model->platform;
    target.platform_implied = true;
  }
  return {};
}

struct VersionFlag {
  std::string_view name;
  const std::optional<std::string>& value;
  int lowest_major;
  int highest_major;
  std::string_view example;
};

Result<void> check_version_flags(const TargetFlags& flags) {
  for (const VersionFlag& flag :
       {VersionFlag{"--driver", flags.driver, 100, 9999, "570.86.15 (the Driver Version of nvidia-smi)"},
        VersionFlag{"--toolkit", flags.toolkit, 8, 99, "12.8"},
        VersionFlag{"--glibc", flags.glibc, 2, 9, "2.28"}}) {
    if (flag.value && (formats::major_of(*flag.value) < flag.lowest_major ||
                       formats::major_of(*flag.value) > flag.highest_major)) {
      return fail("{} {}: expected a version such as {}", flag.name, *flag.value, flag.example);
    }
  }
  return {};
}

}  // namespace

std::string Target::describe_gpus() const {
  return format_list(mapped(gpus, [](const TargetGpu& gpu) {
    return fmt::format("{}{} (compute capability {})", gpu.count > 1 ? fmt::format("{} x ", gpu.count) : "",
                       gpu.name, gpu.capability ? formats::capability_text(*gpu.capability) : "unknown");
  }));
}

report::Finding gpu_limit_finding(const std::string& subject, const catalog::PackageKnowledge& package,
                                  const TargetGpu& gpu) {
  report::Finding finding{cause::gpu_arch_unsupported,
                          report::Severity::error,
                          subject,
                          fmt::format("It does not run on the {}.", gpu.name),
                          {fmt::format("it needs compute capability {} or higher, and the {} has {}",
                                       formats::capability_text(package.oldest_capability), gpu.name,
                                       formats::capability_text(*gpu.capability))},
                          {{fix::capability, {formats::capability_text(package.oldest_capability)}}}};
  if (package.without_it) {
    finding.values[fix::without_it] = {*package.without_it};
  }
  return finding;
}

void judge_driver_age(const Target& target, const catalog::Catalog& catalog, report::Report& report) {
  for (const TargetGpu& gpu : target.named&& target.driver ? target.gpus : std::vector<TargetGpu>()) {
    const auto first_cuda = catalog.cuda.nearest_release_for(gpu.capability.value_or(0), "0");
    const int branch =
        first_cuda ? formats::major_of(catalog.cuda.release.at(*first_cuda).ships_with_driver) : 0;
    if (gpu.capability >= 80 && formats::major_of(*target.driver) < branch) {
      report.add({cause::driver_too_old,
                  report::Severity::warning,
                  gpu.name,
                  fmt::format("Driver {} is older than this GPU, and will not recognise it.", *target.driver),
                  {fmt::format("compute capability {} came with CUDA {} and driver {}",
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
  if (const auto valid = check_version_flags(flags); !valid) {
    return fail(valid.error());
  }
  if (!flags.gpus.empty()) {
    // Another GPU is in another machine, whose driver is unknown unless a snapshot gave it.
    target.driver = target.named ? target.driver : std::nullopt;
    target.gpus.clear();
  }
  for (const std::string& gpu : flags.gpus) {
    if (const auto added = add_named_gpu(target, gpu, catalog); !added) {
      return fail(added.error());
    }
  }
  if (flags.platform) {
    const std::string platform = lower(trim(*flags.platform));
    const bool intel = platform == "x86_64" || platform == "x86-64" || platform == "amd64";
    if (!intel && platform != "aarch64" && platform != "arm64") {
      return fail("--platform {}: expected x86_64 or aarch64", *flags.platform);
    }
    target.platform = intel ? "x86_64" : "aarch64";
    target.platform_implied = false;
  }
  target.driver = flags.driver ? std::string(trim(*flags.driver)) : target.driver;
  target.toolkit = flags.toolkit ? formats::major_minor(*flags.toolkit) : target.toolkit;
  target.glibc = flags.glibc.value_or(target.glibc);
  target.named |= !flags.gpus.empty() || flags.driver || flags.platform;
  return target;
}

}  // namespace gpuready::snapshot
