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

// The driver version that CUDA programs see: a forward-compatibility package's if it is newer than the kernel
// module's.
std::optional<std::string> effective_driver(const Machine& machine);

// True for GH200 and the like. The PCIe link of such a GPU carries no data.
bool is_coupled(const Gpu& gpu, const catalog::Catalog& catalog);
// GeForce cards support neither peer-to-peer copies nor forward-compatibility packages.
bool is_consumer(const Gpu& gpu, const catalog::Catalog& catalog);

}  // namespace gpuready::snapshot
