#pragma once

#include <optional>
#include <string>

#include "fit/estimate.h"
#include "snapshot/gpu_facts.h"

namespace gpuready::fit {

// One GPU, as a job sees it.
struct Capacity {
  std::string name;
  std::optional<int> capability;
  double bytes = 0;  // that CUDA can hand out
  std::string remark;

  bool lacks_bf16(const FitKnowledge& knowledge) const {
    return capability && *capability < knowledge.bf16_capability;
  }
};

// For names such as "A100-80GB". A name that leaves the size open gets the smallest; `mib` overrides it.
Result<Capacity> capacity_named(std::string_view name, std::optional<double> mib,
                                const catalog::Catalog& catalog, const FitKnowledge& knowledge);
// Without what other processes hold now.
Result<Capacity> capacity_of(const snapshot::Gpu& gpu, const catalog::Catalog& catalog,
                             const FitKnowledge& knowledge);

}  // namespace gpuready::fit
