#pragma once

#include <map>
#include <optional>
#include <string>

#include "snapshot/environment_facts.h"
#include "snapshot/gpu_facts.h"
#include "snapshot/host_facts.h"

namespace gpuready::catalog {
class Redactor;
}

namespace gpuready::snapshot {

struct Machine {
  std::string platform;
  std::string glibc;
  Nvml nvml;
  DriverFiles driver;
  std::vector<PciDevice> pci;
  Surroundings surroundings;
  NcclFacts nccl;
  Toolchain toolchain;
  GPUREADY_FIELDS(platform, glibc, nvml, driver, pci, surroundings, nccl, toolchain)

  const PciDevice* pci_device(std::string_view address) const;
};

// Everything that the checks read. The members listed in GPUREADY_FIELDS, at any depth, are the file format.
struct Snapshot {
  std::string taken;  // the time
  Machine machine;
  std::map<std::string, std::string> variables;
  std::map<std::string, Origin> origins;
  std::optional<Environment> environment;
  // Why there is no environment.
  std::optional<std::string> no_environment;
  // The setting in a nearby pyproject.toml that makes uv leave torch out.
  std::optional<std::string> torch_exclusion;
  GPUREADY_FIELDS(taken, machine, variables, origins, environment, no_environment, torch_exclusion)

  // Nothing if the variable is unset. It may also be set and empty.
  std::optional<std::string> variable(const std::string& name) const;
  // "NAME=value", with where it was set if that is known.
  std::string describe_variable(const std::string& name) const;
};

std::string write_snapshot(const Snapshot& snapshot);
// The error says what is wrong with the text; the caller names the file.
Result<Snapshot> read_snapshot(std::string_view text);
Snapshot without_secrets(const Snapshot& snapshot, const catalog::Redactor& redactor);
// Replaces the user's name, the host's name and the GPUs' serial ids, keeping the findings the same.
Snapshot redacted(const Snapshot& snapshot);

}  // namespace gpuready::snapshot
