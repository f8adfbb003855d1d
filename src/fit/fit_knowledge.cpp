#include "fit/fit_knowledge.h"

#include "catalog/topics.h"

namespace gpuready::fit {

Result<FitKnowledge> FitKnowledge::load(const catalog::Catalog& catalog) {
  return catalog::read_topic<FitKnowledge>(catalog, "memory");
}

}  // namespace gpuready::fit
