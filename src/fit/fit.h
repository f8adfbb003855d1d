#pragma once

#include "fit/offers.h"

namespace gpuready::fit {

struct FitRequest {
  std::string model_name;
  Workload workload;
  std::optional<Capacity> gpu;
  // Why there is no GPU to judge by.
  std::string no_gpu;
  std::int64_t gpus_at_hand = 1;
  OfferRequest offers;
  bool lists_all_offers = false;
  bool uses_deepspeed = false;
};

Result<report::Report> report_fit(const FitRequest& request, Estimator& estimator,
                                  const catalog::Sites& sites, const catalog::Catalog& catalog);

}  // namespace gpuready::fit
