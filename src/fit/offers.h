#pragma once

#include "catalog/sites.h"
#include "fit/estimate.h"
#include "fit/request.h"

namespace gpuready::fit {

// A queue or machine type in which the workload fits, and its price.
struct Offer {
  std::string site;
  std::string site_title;
  std::string resource;
  std::string gpu;
  int nodes = 1;
  int gpus = 1;   // that are paid for
  Strings flags;  // how they must be used
  catalog::Tariff tariff = catalog::Tariff::regular;
  catalog::Cost cost;
  std::optional<double> max_job_hours;  // set if the site's limit is below the requested hours
  bool lacks_bf16 = false;

  // A currency, or one site's own unit. Only offers with the same one can be compared.
  std::string price_unit() const { return cost.money ? cost.currency : site_title + " " + cost.unit; }
  double amount() const { return cost.money ? *cost.money : *cost.units; }
};

struct Offers {
  std::vector<Offer> fitting;  // by price unit, cheapest first
  // GPUs that were left out, with the package that cannot use them.
  std::map<std::string, std::string> dropped;
};

// The first of `packages` that does not run on this GPU.
std::optional<std::string> unsupported_package(const GpuCapacity& gpu, const Strings& packages,
                                               const catalog::Catalog& catalog);

Result<Offers> rank_offers(const FitRequest& request, Estimator& estimator, const catalog::Sites& sites,
                           const catalog::Catalog& catalog);

}  // namespace gpuready::fit
