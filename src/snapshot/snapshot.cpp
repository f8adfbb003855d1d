#include "snapshot/snapshot.h"

#include "formats/json.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::snapshot {
namespace {

constexpr int k_snapshot_schema = 1;

// The checks compare GPUs, devices and packages in pairs, and walk the PCI tree. These limits keep a damaged
// file from making them run for ever.
Result<void> check_limits(const Snapshot& snapshot) {
  const Machine& machine = snapshot.machine;
  const auto& environment = snapshot.environment;
  if (machine.nvml.gpus.size() > 256) {
    return fail("it has more than 256 GPUs");
  }
  if (machine.pci.size() > 4096) {
    return fail("it has more than 4096 PCI devices");
  }
  if (environment && environment->packages.size() > 20'000) {
    return fail("it has more than 20000 packages");
  }
  if (environment && environment->binaries.size() > 20'000) {
    return fail("it has more than 20000 libraries");
  }
  std::map<std::string_view, std::string_view> parents;
  for (const PciDevice& device : machine.pci) {
    if (!parents.emplace(device.address, device.parent).second) {
      return fail("it has the PCI device '{address}' twice", device.address);
    }
  }
  constexpr int k_max_bridges = 32;
  for (const PciDevice& device : machine.pci) {
    int bridges = 0;
    for (auto above = parents.find(device.parent); above != parents.end();
         above = parents.find(above->second)) {
      if (++bridges > k_max_bridges) {
        return fail("its PCI device '{address}' lies below more than {limit} bridges", device.address,
                    k_max_bridges);
      }
    }
  }
  return {};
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
  const NcclSetting* setting = find_mapped(machine.nccl.settings, name);
  if (setting != nullptr && setting->file) {
    return tr("{name}={value}, from {place}", name, setting->value, *setting->file);
  }
  const std::string value = variable(name).value_or("");
  if (!origins.contains(name)) {
    return name + "=" + value;
  }
  const auto& [place, module] = origins.at(name);
  return module ? tr("{name}={value}, set by the module {module} ({place})", name, value, *module, place)
                : tr("{name}={value}, set in {place}", name, value, place);
}

std::string write_snapshot(const Snapshot& snapshot) {
  formats::Json json = formats::Json::object();
  json["schema"] = k_snapshot_schema;
  json.update(formats::encode(snapshot));
  return formats::json_text(json);
}

Result<Snapshot> read_snapshot(std::string_view text) {
  const formats::Json json = TRY(formats::parse_json(text));
  if (!json.is_object() || !json.contains("schema") || !json["schema"].is_number_integer() ||
      json["schema"] < 1) {
    return fail("it is not a gpuready snapshot: it has no schema number");
  }
  if (json["schema"] > k_snapshot_schema) {
    return fail("its schema is {schema}, and this gpuready reads up to {newest}; use a newer gpuready",
                json["schema"].dump(), k_snapshot_schema);
  }
  if (json.contains("findings")) {
    return fail("it is a report, not a snapshot; `gpuready snapshot` makes one");
  }
  for (const std::string part :
       {"/machine/platform", "/machine/nvml", "/machine/driver", "/machine/pci", "/machine/surroundings",
        "/machine/nccl", "/machine/toolchain", "/variables", "/environment"}) {
    if (!json.contains(formats::Json::json_pointer(part))) {
      return fail("it is not a whole snapshot: it has no {member}", replace_all(part.substr(1), "/", "."));
    }
  }
  Snapshot snapshot = TRY(formats::decode<Snapshot>(json));
  TRY(check_limits(snapshot));
  if (snapshot.environment) {
    snapshot.environment->sort_packages();
  }
  return snapshot;
}

}  // namespace gpuready::snapshot
