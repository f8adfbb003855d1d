#include <cmath>

#include "../targets.h"
#include "fit/estimate.h"
#include "reporting.h"

namespace gpuready {

void fuzz_model_config(std::string_view bytes) {
  static const fit::FitKnowledge knowledge = fit::FitKnowledge::load(fuzzing_catalog()).value();
  const auto model = fit::read_architecture(bytes, fuzzing_catalog());
  if (!model) {
    insist(!model.error().message.empty(), "a refusal has a reason");
    return;
  }
  fit::Estimator estimator(*model, knowledge);
  insist(std::isfinite(estimator.parameters()) && estimator.parameters() > 0, "a model has parameters");
  fit::Workload workload;
  workload.mode = static_cast<fit::Mode>(std::hash<std::string_view>()(bytes) % 4);
  const double needed = estimator.estimate(workload).needed();
  insist(std::isfinite(needed) && needed > 0, "a model needs memory");
}

}  // namespace gpuready
