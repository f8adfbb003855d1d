#include "snapshot/snapshot.h"

#include <functional>

#include "catalog/redactor.h"
#include "formats/json.h"
#include "snapshot/gpus.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::snapshot {
namespace {

constexpr int k_snapshot_schema = 1;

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

// A list may name a GPU by any start of its UUID.
std::string without_uuids(std::string_view list, const std::vector<Gpu>& gpus) {
  return join(
      mapped(split(list, ','),
             [&](std::string_view entry) {
               entry = trim(entry);
               if (!entry.starts_with("GPU-") && !entry.starts_with("MIG-")) {
                 return std::string(entry);
               }
               if (entry.starts_with("MIG-GPU-")) {
                 const std::string_view uuid = split_once(entry.substr(4), "/").first;
                 return fmt::format("MIG-{}{}", without_uuids(uuid, gpus), entry.substr(4 + uuid.size()));
               }
               for (const Gpu& split_gpu : gpus) {
                 if (const auto instance = mig_instance_named(split_gpu, entry)) {
                   return fmt::format("MIG-{}-{}-redacted", split_gpu.index, *instance);
                 }
               }
               const Gpu* gpu =
                   first(gpus, [&](const Gpu& candidate) { return candidate.uuid.starts_with(entry); });
               return fmt::format("{}{}-redacted", entry.substr(0, 4),
                                  gpu != nullptr ? std::to_string(gpu->index) : "other");
             }),
      ",");
}

// The checks compare GPUs, devices and packages in pairs, and walk the PCI tree.
Result<Snapshot> if_within_limits(Snapshot snapshot) {
  struct Limit {
    std::size_t count;
    std::size_t most;
    std::string_view things;
  };
  const Machine& machine = snapshot.machine;
  const auto& environment = snapshot.environment;
  for (const Limit& limit :
       {Limit{machine.nvml.gpus.size(), 256, "GPUs"}, Limit{machine.pci.size(), 4096, "PCI devices"},
        Limit{environment ? environment->packages.size() : 0, 20'000, "packages"},
        Limit{environment ? environment->binaries.size() : 0, 20'000, "libraries"}}) {
    if (limit.count > limit.most) {
      return fail("it has more than {} {}", limit.most, limit.things);
    }
  }
  std::map<std::string_view, std::string_view> parents;
  for (const PciDevice& device : machine.pci) {
    if (!parents.emplace(device.address, device.parent).second) {
      return fail("it has the PCI device '{}' twice", device.address);
    }
  }
  constexpr int k_most_bridges = 32;
  for (const PciDevice& device : machine.pci) {
    int bridges = 0;
    for (auto above = parents.find(device.parent); above != parents.end();
         above = parents.find(above->second)) {
      if (++bridges > k_most_bridges) {
        return fail("its PCI device '{}' lies below more than {} bridges", device.address, k_most_bridges);
      }
    }
  }
  return snapshot;
}

}  // namespace

const PciDevice* Machine::pci_device(std::string_view address) const {
  return first(pci, [&](const PciDevice& device) { return device.address == address; });
}

std::optional<std::string> Snapshot::variable(const std::string& name) const {
  const auto found = variables.find(name);
  return found == variables.end() ? std::nullopt : std::optional(found->second);
}

std::string Snapshot::describe_variable(const std::string& name) const {
  const auto setting = machine.nccl.settings.find(name);
  if (setting != machine.nccl.settings.end() && setting->second.file) {
    return fmt::format("{}={}, from {}", name, setting->second.value, *setting->second.file);
  }
  const auto origin = origins.find(name);
  const std::string place =
      origin == origins.end() ? ""
      : origin->second.module
          ? fmt::format(", set by the module {} ({})", *origin->second.module, origin->second.place)
          : ", set in " + origin->second.place;
  return fmt::format("{}={}{}", name, variable(name).value_or(""), place);
}

std::string write_snapshot(const Snapshot& snapshot) {
  formats::Json json = formats::Json::object();
  json["schema"] = k_snapshot_schema;
  json.update(formats::encode(snapshot));
  return formats::json_text(json);
}

Result<Snapshot> read_snapshot(std::string_view text) {
  return formats::parse_json(text).and_then([](const formats::Json& json) -> Result<Snapshot> {
    if (!json.is_object() || !json.contains("schema") || !json["schema"].is_number_integer() ||
        json["schema"] < 1) {
      return fail("it is not a gpuready snapshot: it has no schema number");
    }
    if (json["schema"] > k_snapshot_schema) {
      return fail("its schema is {}, and this gpuready reads up to {}; use a newer gpuready",
                  json["schema"].dump(), k_snapshot_schema);
    }
    if (json.contains("findings")) {
      return fail("it is a report, not a snapshot; `gpuready snapshot` makes one");
    }
    for (const std::string part :
         {"/machine/platform", "/machine/nvml", "/machine/driver", "/machine/pci", "/machine/surroundings",
          "/machine/nccl", "/machine/toolchain", "/variables", "/environment"}) {
      if (!json.contains(formats::Json::json_pointer(part))) {
        return fail("it is not a whole snapshot: it has no {}", replace_all(part.substr(1), "/", "."));
      }
    }
    return formats::decode<Snapshot>(json).and_then(if_within_limits).map([](Snapshot snapshot) {
      if (snapshot.environment) {
        snapshot.environment->sort_packages();
      }
      return snapshot;
    });
  });
}

Snapshot without_secrets(const Snapshot& snapshot, const catalog::Redactor& redactor) {
  formats::Json json = formats::encode(snapshot);
  rewrite_strings(json, [&](const std::string& text) { return redactor.text(text); });
  return formats::decode<Snapshot>(json).value();
}

Snapshot redacted(const Snapshot& snapshot) {
  const Surroundings& who = snapshot.machine.surroundings;
  const std::string short_host(split_once(who.host, ".").first);
  const auto without_names = [&](std::string_view text) {
    const std::string unnamed = replace_word(
        who.home.size() > 1 ? replace_word(text, who.home, "/home/USER") : text, who.user, "USER");
    return replace_word(replace_word(unnamed, who.host, "HOST"), short_host, "HOST");
  };
  formats::Json json = formats::encode(snapshot);
  // A user may be called "nvidia" or "torch", and those must stay in the names of packages and libraries.
  const auto in_path = [&](std::string_view path) {
    const std::size_t end =
        std::min({path.find("-packages/"), contains(file_name(path), ".so") ? path.rfind('/') : path.size(),
                  path.size()});
    return without_names(path.substr(0, end)) + std::string(path.substr(end));
  };
  rewrite_strings(json, [&](const std::string& text) {
    return !contains(text, "/") ? text
                                : join(mapped(split(text, ' '),
                                              [&](std::string_view word) {
                                                return join(mapped(split(word, ':'), in_path), ":");
                                              }),
                                       " ");
  });
  Snapshot result = formats::decode<Snapshot>(json).value();
  for (auto& [name, value] : result.variables) {
    value = name.ends_with("_VISIBLE_DEVICES") ? without_uuids(value, snapshot.machine.nvml.gpus)
            : contains(value, "/")             ? value
                                               : without_names(value);
  }
  for (auto& [name, setting] : result.machine.nccl.settings) {
    setting.value = contains(setting.value, "/") ? setting.value : without_names(setting.value);
  }
  for (Gpu& gpu : result.machine.nvml.gpus) {
    gpu.uuid = without_uuids(gpu.uuid, snapshot.machine.nvml.gpus);
    for (std::string& uuid : gpu.mig_uuids) {
      uuid = without_uuids(uuid, snapshot.machine.nvml.gpus);
    }
  }
  result.machine.surroundings.home = "/home/USER";
  result.machine.surroundings.user = "USER";
  result.machine.surroundings.host = "HOST";
  return result;
}

}  // namespace gpuready::snapshot
