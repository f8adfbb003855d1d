#pragma once

#include <optional>
#include <string>

#include "fit/fit_knowledge.h"
#include "snapshot/gpu_facts.h"

namespace gpuready::fit {

// One GPU, as a job sees it.
struct GpuCapacity {
  std::string name;
  std::optional<int> capability;
  double bytes = 0;  // that CUDA can allocate
  std::string remark;

  bool lacks_bf16(const FitKnowledge& knowledge) const {
    return capability && *capability < knowledge.bf16_capability;
  }
};

// For names such as "A100-80GB". A name without a size means the smallest variant; `mib` overrides it.
Result<GpuCapacity> capacity_by_name(std::string_view name, std::optional<double> mib,
                                     const catalog::Catalog& catalog, const FitKnowledge& knowledge);
// Subtracts the memory that other processes use now.
Result<GpuCapacity> capacity_of(const snapshot::Gpu& gpu, const catalog::Catalog& catalog,
                                const FitKnowledge& knowledge);

}  // namespace gpuready::fit
