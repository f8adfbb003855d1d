#include "fit/offers.h"

#include "fit/savings.h"
#include "util/ranges.h"

namespace gpuready::fit {
namespace {

// The numbers of GPUs to try: one GPU, a whole node, each number of nodes up to 16, then twice as many each
// time.
std::int64_t next_gpu_count(std::int64_t gpus, std::int64_t per_node) {
  constexpr int k_counted_nodes = 16;
  if (gpus < per_node) {
    return per_node;
  }
  return gpus < k_counted_nodes * per_node ? gpus + per_node : 2 * gpus;
}

struct PlacementSearch {
  const FitRequest& request;
  Estimator& estimator;
  std::map<std::pair<std::int64_t, bool>, double> needed_bytes;  // a cache

  bool fits(const Workload& workload, const GpuCapacity& gpu) {
    const auto [entry, is_new] = needed_bytes.try_emplace({workload.gpus, workload.flash_kernels});
    if (is_new) {
      entry->second = estimator.estimate(workload).needed();
    }
    return entry->second <= gpu.bytes;
  }

  // The workload on the fewest GPUs in which it fits. A number or a sharding that the user chose is kept.
  std::optional<Workload> place(const GpuCapacity& gpu, std::int64_t per_node, std::int64_t max_nodes) {
    Workload workload = request.workload;
    workload.flash_kernels = !gpu.lacks_bf16(estimator.knowledge());
    if (request.options.gpus || request.options.tensor_parallel) {
      return workload.gpus <= per_node * max_nodes && fits(workload, gpu) ? std::optional(workload)
                                                                          : std::nullopt;
    }
    for (std::int64_t gpus = 1; gpus <= per_node * max_nodes; gpus = next_gpu_count(gpus, per_node)) {
      auto distributed = distribute_over(estimator, workload, gpus);
      if (distributed && request.options.parallelism) {
        distributed->sharding = workload.sharding;
      }
      if (distributed && fits(*distributed, gpu)) {
        return distributed;
      }
    }
    return std::nullopt;
  }
};

}  // namespace

std::optional<std::string> unsupported_package(const GpuCapacity& gpu, const Strings& packages,
                                               const catalog::Catalog& catalog) {
  const auto* package = first(packages, [&](const std::string& name) {
    return gpu.capability && *gpu.capability < catalog.about(name).oldest_capability;
  });
  return package == nullptr ? std::nullopt : std::optional(*package);
}

Result<Offers> rank_offers(const FitRequest& request, Estimator& estimator, const catalog::Sites& sites,
                           const catalog::Catalog& catalog) {
  const FitOptions& options = request.options;
  PlacementSearch search{request, estimator};
  Offers offers;
  // Matching a name is the slow part, and a few GPUs serve many resources.
  std::map<std::pair<std::string, std::optional<double>>, Result<GpuCapacity>> capacities;
  for (const std::string& site_name : options.sites) {
    const catalog::Site& site = sites.site.at(site_name);
    for (const auto& [name, resource] : site.resource) {
      if (resource.gpus == 0 || !resource.ranked) {
        continue;
      }
      const auto [entry, is_new] = capacities.try_emplace({resource.gpu, resource.gpu_mib});
      if (is_new) {
        entry->second = capacity_by_name(resource.gpu, resource.gpu_mib, catalog, estimator.knowledge());
      }
      const Result<GpuCapacity>& gpu = entry->second;
      if (!gpu) {
        return fail("site.{site}.resource.{name} needs gpu_mib, the memory of its GPU '{gpu}': {reason}",
                    site_name, name, resource.gpu, gpu.error().message);
      }
      if (const auto package = unsupported_package(*gpu, options.packages, catalog)) {
        offers.dropped[gpu->name] = *package;
        continue;
      }
      const auto placed =
          search.place(*gpu, resource.gpus, site.scheduler.empty() ? 1 : resource.most_nodes().value_or(1));
      if (!placed) {
        continue;
      }
      const int nodes = static_cast<int>((placed->gpus + resource.gpus - 1) / resource.gpus);
      const auto longest = resource.most_hours(nodes);
      for (const catalog::Tariff tariff : {catalog::Tariff::regular, catalog::Tariff::spot}) {
        if (const auto cost = site.cost(resource, tariff, nodes * options.hours)) {
          offers.fitting.push_back(
              {site_name, site.title, name, resource.gpu_title.empty() ? gpu->name : resource.gpu_title,
               nodes, nodes * resource.gpus, parallelism_flags(*placed), tariff, *cost,
               longest < options.hours ? longest : std::nullopt, !placed->flash_kernels});
        }
      }
    }
  }
  std::stable_sort(offers.fitting.begin(), offers.fitting.end(), [](const Offer& a, const Offer& b) {
    return std::pair(a.price_unit(), a.amount()) < std::pair(b.price_unit(), b.amount());
  });
  return offers;
}

}  // namespace gpuready::fit
