#include "fit/gpu_capacity.h"

#include "util/ranges.h"

namespace gpuready::fit {
namespace {

std::string compact_name(std::string_view name) {
  std::string text = lower(name);
  std::erase_if(text, [](char c) { return !is_alphanumeric(c); });
  return text;
}

// The 80 of "A100-SXM4-80GB", "a100 80" or "a10080gb".
std::optional<int> size_in_name(std::string_view name, const catalog::GpuModel& model) {
  constexpr int k_largest_gb = 999;
  std::string spaced = lower(name);
  for (const std::string_view part : words(model.name)) {
    spaced = replace_all(spaced, lower(part), " ");
  }
  std::replace_if(
      spaced.begin(), spaced.end(), [](char c) { return !is_alphanumeric(c); }, ' ');
  for (const std::string_view word : words(spaced)) {
    const auto size = parse_integer(split_once(word, "g").first);
    if (size >= 2 && size <= k_largest_gb) {
      return static_cast<int>(*size);
    }
  }
  return std::nullopt;
}

// The variants that the name allows, smallest first.
std::vector<MemoryVariant> matching_variants(std::string_view name, const catalog::GpuModel& model,
                                             const FitKnowledge& knowledge) {
  // A laptop's GPU has the name of a desktop GPU, and less memory.
  const auto variants = contains(lower(name), "laptop") ? std::vector<MemoryVariant>()
                                                        : mapped_or(knowledge.gpu_memory, model.name);
  const auto size = size_in_name(name, model);
  if (auto sized = filtered(variants, [&](const MemoryVariant& each) { return each.gb == size; });
      !sized.empty()) {
    return sized;
  }
  // The size in the name of a GPU with its own CPU may be the CPU's memory, as in "GH200 480GB".
  if (size && (model.platform.empty() || variants.empty())) {
    return {{*size}};
  }
  auto by_word = filtered(variants, [&](const MemoryVariant& each) {
    return !each.word.empty() && contains(compact_name(name), each.word);
  });
  if (!by_word.empty()) {
    return by_word;
  }
  return filtered(variants, [](const MemoryVariant& each) { return each.word.empty(); });
}

double usable_bytes(double mib, const FitKnowledge& knowledge) {
  return std::max(0.0, mib - knowledge.overhead.driver_mib) * k_mib;
}

}  // namespace

Result<GpuCapacity> capacity_by_name(std::string_view name, std::optional<double> mib,
                                     const catalog::Catalog& catalog, const FitKnowledge& knowledge) {
  const auto model = catalog.gpu_named(name);
  if (mib) {
    return GpuCapacity{model ? model->name : std::string(name),
                       model ? std::optional(model->capability) : std::nullopt,
                       usable_bytes(*mib, knowledge)};
  }
  if (!model) {
    return fail("no such GPU is known. The known ones are {names}",
                join(mapped(catalog.gpu, [](const auto& entry) { return entry.first; }), ", "));
  }
  const auto variants = matching_variants(name, *model, knowledge);
  if (variants.empty()) {
    return fail("the size of its memory is not known");
  }
  const MemoryVariant& variant = variants.front();
  return GpuCapacity{fmt::format("{} {}GB", model->name, variant.gb), model->capability,
                     usable_bytes(variant.mib > 0 ? variant.mib : variant.gb * 1024.0, knowledge),
                     variants.size() > 1 ? tr("the smaller one was assumed; the other is '{gpu} {size}GB'",
                                              model->name, variants.back().gb)
                                         : ""};
}

Result<GpuCapacity> capacity_of(const snapshot::Gpu& gpu, const catalog::Catalog& catalog,
                                const FitKnowledge& knowledge) {
  if (gpu.mig_instances) {
    return fail("it is divided by MIG");
  }
  if (!gpu.memory_total) {
    return capacity_by_name(gpu.name, std::nullopt, catalog, knowledge);
  }
  const auto used = static_cast<double>(gpu.memory_used.value_or(0));
  constexpr double k_min_reported = 0.1 * k_gib;
  return GpuCapacity{
      gpu.name, gpu.capability,
      usable_bytes((static_cast<double>(*gpu.memory_total) - used) / k_mib, knowledge),
      used > k_min_reported ? tr("other processes hold {size:.1f} GiB more", used / k_gib) : ""};
}

}  // namespace gpuready::fit
