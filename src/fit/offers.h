#pragma once

#include "catalog/sites.h"
#include "fit/capacity.h"

namespace gpuready::fit {

// A resource that holds the workload, and its price.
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
  std::optional<double> longest_job;  // in hours, where that is less than was asked
  bool lacks_bf16 = false;

  // Offers are compared only within one of these: a currency, or one site's own unit.
  std::string denomination() const { return cost.money ? cost.currency : site_title + " " + cost.unit; }
  double amount() const { return cost.money ? *cost.money : *cost.units; }
};

struct OfferRequest {
  Strings sites;
  double hours = 1;
  Strings packages;
  // The user chose the number of GPUs, so it is not searched for.
  bool keeps_gpus = false;
  // Likewise what the GPUs divide among them.
  bool keeps_sharding = false;
};

struct Offers {
  std::vector<Offer> fitting;  // by denomination, cheapest first
  // GPUs that were left out, with the package that cannot use them.
  std::map<std::string, std::string> dropped;
};

// The first of `packages` that does not run on this GPU.
std::optional<std::string> package_against(const Capacity& gpu, const Strings& packages,
                                           const catalog::Catalog& catalog);

Result<Offers> rank_offers(Estimator& estimator, const Workload& workload, const OfferRequest& request,
                           const catalog::Sites& sites, const catalog::Catalog& catalog);

}  // namespace gpuready::fit
