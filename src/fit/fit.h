#pragma once

#include "fit/offers.h"

namespace gpuready::fit {

// Judges whether the work fits, and lists what it costs at the requested sites.
Result<report::Report> report_fit(const FitRequest& request, Estimator& estimator,
                                  const catalog::Sites& sites, const catalog::Catalog& catalog);

}  // namespace gpuready::fit
