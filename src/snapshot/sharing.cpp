// Makes a snapshot safe to share. Its strings are rewritten through its JSON form, so that a fact that is
// added later is covered without a change here.
#include <functional>

#include "catalog/redactor.h"
#include "formats/json.h"
#include "snapshot/gpus.h"
#include "snapshot/snapshot.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::snapshot {
namespace {

void rewrite_strings(formats::Json& json, const std::function<std::string(std::string)>& rewrite) {
  if (json.is_string()) {
    json = rewrite(json.get<std::string>());
  } else if (json.is_structured()) {
    for (formats::Json& member : json) {
      rewrite_strings(member, rewrite);
    }
  }
}

std::string replace_word(std::string_view text, std::string_view word, std::string_view with) {
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = at + word.size();
    const bool whole = !word.empty() && text.substr(at).starts_with(word) &&
                       (at == 0 || !is_alphanumeric(text[at - 1])) &&
                       (end == text.size() || !is_alphanumeric(text[end]));
    result.append(whole ? with : text.substr(at, 1));
    at = whole ? end : at + 1;
  }
  return result;
}

// Applies `rewrite` to each part of `text`.
std::string rewrite_parts(std::string_view text, char separator,
                          const std::function<std::string(std::string_view)>& rewrite) {
  return join(mapped(split(text, separator), rewrite), std::string(1, separator));
}

// Replaces a UUID, or any prefix of one, by the number of its GPU. Other text stays.
std::string without_uuid(std::string_view entry, const std::vector<Gpu>& gpus) {
  if (!entry.starts_with("GPU-") && !entry.starts_with("MIG-")) {
    return std::string(entry);
  }
  if (entry.starts_with("MIG-GPU-")) {
    const std::string_view uuid = split_once(entry.substr(4), "/").first;
    return fmt::format("MIG-{}{}", without_uuid(uuid, gpus), entry.substr(4 + uuid.size()));
  }
  for (const Gpu& gpu : gpus) {
    if (const auto instance = mig_instance_named(gpu, entry)) {
      return fmt::format("MIG-{}-{}-redacted", gpu.index, *instance);
    }
  }
  const Gpu* gpu = first(gpus, [&](const Gpu& candidate) { return candidate.uuid.starts_with(entry); });
  return fmt::format("{}{}-redacted", entry.substr(0, 4),
                     gpu != nullptr ? std::to_string(gpu->index) : "other");
}

}  // namespace

Snapshot without_secrets(const Snapshot& snapshot, const catalog::Redactor& redactor) {
  formats::Json json = formats::encode(snapshot);
  rewrite_strings(json, [&](const std::string& text) { return redactor.text(text); });
  return formats::decode<Snapshot>(json).value();
}

Snapshot redacted(const Snapshot& snapshot) {
  const Surroundings& identity = snapshot.machine.surroundings;
  const std::string short_host(split_once(identity.host, ".").first);
  const auto without_names = [&](std::string_view text) {
    const std::string unnamed =
        replace_word(identity.home.size() > 1 ? replace_word(text, identity.home, "/home/USER") : text,
                     identity.user, "USER");
    return replace_word(replace_word(unnamed, identity.host, "HOST"), short_host, "HOST");
  };
  formats::Json json = formats::encode(snapshot);
  // A user may be called "nvidia" or "torch", and those must stay in the names of packages and libraries.
  const auto in_path = [&](std::string_view path) {
    const std::size_t end =
        std::min({path.find("-packages/"), contains(file_name(path), ".so") ? path.rfind('/') : path.size(),
                  path.size()});
    return without_names(path.substr(0, end)) + std::string(path.substr(end));
  };
  const auto in_word = [&](std::string_view word) { return rewrite_parts(word, ':', in_path); };
  rewrite_strings(json, [&](const std::string& text) {
    return contains(text, "/") ? rewrite_parts(text, ' ', in_word) : text;
  });
  Snapshot result = formats::decode<Snapshot>(json).value();
  const auto hide_uuid = [&](std::string_view entry) {
    return without_uuid(trim(entry), snapshot.machine.nvml.gpus);
  };
  for (auto& [name, value] : result.variables) {
    if (name.ends_with("_VISIBLE_DEVICES")) {
      value = rewrite_parts(value, ',', hide_uuid);
    } else if (!contains(value, "/")) {
      value = without_names(value);
    }
  }
  for (auto& [name, setting] : result.machine.nccl.settings) {
    if (!contains(setting.value, "/")) {
      setting.value = without_names(setting.value);
    }
  }
  for (Gpu& gpu : result.machine.nvml.gpus) {
    gpu.uuid = hide_uuid(gpu.uuid);
    gpu.mig_uuids = mapped(gpu.mig_uuids, hide_uuid);
  }
  result.machine.surroundings.home = "/home/USER";
  result.machine.surroundings.user = "USER";
  result.machine.surroundings.host = "HOST";
  return result;
}

}  // namespace gpuready::snapshot
