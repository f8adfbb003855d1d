#include "catalog/cuda.h"

#include "formats/packaging/version.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::catalog {
namespace {

std::string normalize_gpu_name(std::string_view name) {
  std::string text = lower(name);
  std::erase_if(text, [](char c) { return !is_alphanumeric(c); });
  for (const std::string_view brand : {"nvidia", "geforce", "tesla"}) {
    text = replace_all(text, brand, "");
  }
  return text;
}

// Whether the rest of a GPU's name only describes a variant, as "sxm480gb" does.
bool is_variant_suffix(std::string_view rest, const Strings& qualifiers) {
  while (!rest.empty()) {
    const auto* word =
        first(qualifiers, [&](const std::string& q) { return !q.empty() && rest.starts_with(q); });
    if (word == nullptr && !is_digit(rest.front())) {
      return false;
    }
    rest.remove_prefix(word != nullptr ? word->size() : 1);
  }
  return true;
}

// "A10" must not match "A100": a number may follow a name only after a separator, or as a size in GB.
bool ends_at_boundary(std::string_view name, std::string_view key, std::string_view rest) {
  if (rest.empty() || !is_digit(rest.front()) ||
      (rest.size() > 2 && is_digit(rest[1]) && rest.front() != '0' && rest.substr(2) == "gb")) {
    return true;
  }
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (!is_alphanumeric(name[at]) && normalize_gpu_name(name.substr(0, at)) == key) {
      return true;
    }
  }
  return false;
}

std::optional<int> parse_capability(std::string_view name) {
  const std::string text = lower(trim(name));
  const bool dotted = text.size() >= 3 && text[text.size() - 2] == '.';
  if (!dotted && !text.starts_with("sm")) {
    return std::nullopt;
  }
  const auto number = parse_integer(replace_all(normalize_gpu_name(text), "sm", ""));
  return number && *number >= 30 && *number < 1000 ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

}  // namespace

std::optional<std::string> CudaKnowledge::oldest_driver_for(std::string_view cuda) const {
  const auto found = oldest_driver.find(std::to_string(formats::major_of(cuda)));
  return found == oldest_driver.end() ? std::nullopt : std::optional(found->second);
}

std::optional<bool> CudaKnowledge::driver_runs(std::string_view driver, std::string_view cuda) const {
  const auto oldest = oldest_driver_for(cuda);
  if (!oldest) {
    return std::nullopt;
  }
  // A driver named by its branch alone, such as 525, may be any release of that branch.
  return contains(driver, ".") ? !formats::is_older(driver, *oldest)
                               : formats::major_of(driver) >= formats::major_of(*oldest);
}

std::optional<std::string> CudaKnowledge::cuda_of_driver(std::string_view driver) const {
  std::optional<std::string> newest;
  for (const auto& [version, details] : release) {
    if (formats::major_of(details.ships_with_driver) <= formats::major_of(driver) &&
        (!newest || formats::is_older(*newest, version))) {
      newest = version;
    }
  }
  return newest;
}

std::optional<std::string> CudaKnowledge::driver_for_ptx(std::string_view ptx) const {
  std::optional<int> oldest;
  for (const auto& [version, details] : release) {
    if (!details.ptx.empty() && !formats::is_older(details.ptx, ptx) &&
        (!oldest || formats::major_of(details.ships_with_driver) < *oldest)) {
      oldest = formats::major_of(details.ships_with_driver);
    }
  }
  return oldest ? std::optional(std::to_string(*oldest)) : std::nullopt;
}

std::optional<std::string> CudaKnowledge::nearest_release_for(int capability,
                                                              std::string_view version) const {
  std::optional<std::string> nearest;
  for (const auto& [candidate, details] : release) {
    if (has(details.targets, capability) &&
        (!nearest || formats::is_older(candidate, *nearest) == formats::is_older(version, candidate))) {
      nearest = candidate;
    }
  }
  return nearest;
}

bool CudaKnowledge::runs_on(const formats::GpuCode& code, int capability, std::string_view cuda) const {
  if (code.arch == capability ||
      (has(renamed_capabilities, code.arch) && has(renamed_capabilities, capability))) {
    return true;
  }
  if (code.suffix == "a" || code.arch > capability) {
    return false;
  }
  if (code.is_ptx() && code.suffix.empty()) {
    return true;
  }
  const bool unified = has(embedded_with_desktop_code, capability) && !cuda.empty() &&
                       !formats::is_older(cuda, desktop_code_on_embedded_from);
  return code.arch / 10 == capability / 10 && !has(embedded_capabilities, code.arch) &&
         (unified || !has(embedded_capabilities, capability));
}

std::optional<GpuModel> match_gpu_name(const std::map<std::string, GpuModel>& models,
                                       const Strings& qualifiers, std::string_view name) {
  if (const auto capability = parse_capability(name)) {
    // untranslated: a model's name, which the JSON report has
    return GpuModel{.name = fmt::format("sm_{} GPU", *capability), .capability = *capability};
  }
  const std::string wanted = normalize_gpu_name(name);
  std::optional<GpuModel> best;
  std::size_t best_length = 0;
  for (const auto& [title, model] : models) {
    Strings keys = mapped(model.aliases, normalize_gpu_name);
    keys.push_back(normalize_gpu_name(title));
    if (title.starts_with("RTX ")) {
      keys.push_back(keys.back().substr(3));
    }
    for (const std::string& key : keys) {
      const std::string_view rest = std::string_view(wanted).substr(std::min(key.size(), wanted.size()));
      if (key.size() > best_length && wanted.starts_with(key) && is_variant_suffix(rest, qualifiers) &&
          ends_at_boundary(name, key, rest)) {
        best = model;
        best_length = key.size();
      }
    }
  }
  return best;
}

}  // namespace gpuready::catalog
