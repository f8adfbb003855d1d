#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "snapshot/snapshot.h"

namespace gpuready::snapshot {

// The machine's GPUs as NVML lists them or, without it, as the PCI bus does.
std::vector<Gpu> machine_gpus(const Machine& machine, const catalog::Catalog& catalog);

struct Visibility {
  std::vector<Gpu> gpus;
  // The entry of CUDA_VISIBLE_DEVICES at which CUDA stops reading.
  std::optional<std::string> invalid_entry;
};

// The GPUs that a program started here may use.
Visibility visible_gpus(const Snapshot& snapshot, const catalog::Catalog& catalog);

// The number of the MIG instance whose UUID starts with `name`.
std::optional<int> mig_instance_named(const Gpu& gpu, std::string_view name);

// Whether CUDA can reach a GPU from here, leaving CUDA_VISIBLE_DEVICES aside.
bool driver_is_reachable(const Machine& machine);

// The version that CUDA programs see, which a forward-compatibility package raises above the kernel's.
std::optional<std::string> effective_driver(const Machine& machine);

// A GPU that shares memory with its own CPU, as on GH200. Its PCIe link carries no data.
bool is_coupled(const Gpu& gpu, const catalog::Catalog& catalog);
// GeForce cards do no peer-to-peer copies and take no forward-compatibility package.
bool is_consumer(const Gpu& gpu, const catalog::Catalog& catalog);

}  // namespace gpuready::snapshot
