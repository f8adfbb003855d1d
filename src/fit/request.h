#pragma once

#include "fit/gpu_capacity.h"
#include "fit/workload.h"
#include "snapshot/snapshot.h"

namespace gpuready::fit {

// ZeRO is DeepSpeed's. Its stage 3 shards what FSDP shards.
GPUREADY_ENUM(Parallelism, ddp, zero1, zero2, zero3, fsdp)

// What the user asked for.
struct FitOptions {
  std::string model;
  std::optional<std::string> revision;
  Workload workload;
  // These complete the workload. Their defaults depend on the model, the GPUs or each other.
  std::optional<std::int64_t> sequence;
  std::optional<std::int64_t> weight_bits;
  std::optional<std::int64_t> gpus;
  std::optional<std::int64_t> tensor_parallel;
  std::optional<Parallelism> parallelism;

  std::optional<std::string> gpu_name;
  std::optional<std::int64_t> gpu_count;
  std::optional<double> gpu_gib;
  std::optional<std::string> target_snapshot;

  Strings packages;
  Strings sites;
  double hours = 1;
  bool lists_all_offers = false;

  bool names_gpu() const { return gpu_name || gpu_gib; }
  bool uses_deepspeed() const { return parallelism > Parallelism::ddp && parallelism < Parallelism::fsdp; }
};

// The options with their defaults filled in.
struct FitRequest {
  FitOptions options;
  Workload workload;
  Result<GpuCapacity> gpu;  // the error says why no GPU is known
  std::int64_t available_gpus = 1;
};

// Fails for options that contradict each other. `machine` is used only if they name no GPU.
Result<FitRequest> make_request(const FitOptions& options, const snapshot::Snapshot& machine,
                                const catalog::Catalog& catalog, const FitKnowledge& knowledge);

struct Architecture;
// Takes the sequence length and the weights' bits from the model, unless the user chose them.
FitRequest with_model_defaults(FitRequest request, const Architecture& model);

}  // namespace gpuready::fit
