#pragma once

#include <map>
#include <string>
#include <vector>

#include "catalog/catalog.h"

// From data/memory/memory.toml, which explains each field.
namespace gpuready::fit {

constexpr double k_mib = 1024.0 * 1024;
constexpr double k_gib = 1024 * k_mib;

struct Overheads {
  double workspace_mib = 0;
  double context_mib = 0;
  double nccl_mib = 0;
  double allocator_share = 0;
  double allocator_tensors = 0;
  double allocator_mib = 0;
  double approximation_share = 0;
  double driver_mib = 0;
  double deepspeed_bytes = 0;
  GPUREADY_FIELDS(workspace_mib, context_mib, nccl_mib, allocator_share, allocator_tensors, allocator_mib,
                  approximation_share, driver_mib, deepspeed_bytes)
};

struct OptimizerKind {
  std::string title;
  double state_copies = 0;
  double state_bytes = 0;
  double temporary_copies = 0;
  GPUREADY_FIELDS(title, state_copies, state_bytes, temporary_copies)
};

struct MemoryVariant {
  int gb = 0;  // as sold
  double mib = 0;
  std::string word;
  GPUREADY_FIELDS(gb, mib, word)
};

struct FitKnowledge {
  static Result<FitKnowledge> load(const catalog::Catalog& catalog);

  Overheads overhead;
  std::map<std::string, OptimizerKind> optimizer;
  std::map<std::string, std::vector<MemoryVariant>> gpu_memory;
  int bf16_capability = 0;
  std::string state_space_package;
  GPUREADY_FIELDS(overhead, optimizer, gpu_memory, bf16_capability, state_space_package)
};

}  // namespace gpuready::fit
