#include "fit/offers.h"

#include "fit/advice.h"
#include "util/ranges.h"

namespace gpuready::fit {
namespace {

class OfferSearch {
public:
  OfferSearch(Estimator& estimator, const Workload& workload, const OfferRequest& request)
      : m_estimator(estimator), m_workload(workload), m_request(request) {}

  // The workload on the fewest of this resource's GPUs that hold it.
  std::optional<Workload> place(const catalog::Site& site, const catalog::Resource& resource,
                                const Capacity& gpu) {
    const std::int64_t most =
        std::int64_t{resource.gpus} * (site.scheduler.empty() ? 1 : resource.most_nodes().value_or(1));
    Workload workload = m_workload;
    workload.flash_kernels = !gpu.lacks_bf16(m_estimator.knowledge());
    const auto fits = [&](const Workload& trial) { return needed(trial) <= gpu.bytes; };
    if (m_request.keeps_gpus) {
      return workload.gpus <= most && fits(workload) ? std::optional(workload) : std::nullopt;
    }
    for (std::int64_t gpus = 1; gpus <= most; gpus = next_count(gpus, resource.gpus)) {
      auto spread = spread_over(m_estimator, workload, gpus);
      if (spread && m_request.keeps_sharding) {
        spread->sharding = workload.sharding;
      }
      if (spread && fits(*spread)) {
        return spread;
      }
    }
    return std::nullopt;
  }

private:
  // One GPU, a whole node, each number of nodes up to 16, and then twice as many.
  static std::int64_t next_count(std::int64_t gpus, std::int64_t per_node) {
    constexpr int k_counted_nodes = 16;
    return gpus < per_node ? per_node : gpus < k_counted_nodes * per_node ? gpus + per_node : 2 * gpus;
  }

  double needed(const Workload& workload) {
    const auto [entry, is_new] = m_needed.try_emplace({workload.gpus, workload.flash_kernels});
    if (is_new) {
      entry->second = m_estimator.estimate(workload).needed();
    }
    return entry->second;
  }

  Estimator& m_estimator;
  const Workload& m_workload;
  const OfferRequest& m_request;
  std::map<std::pair<std::int64_t, bool>, double> m_needed;
};

}  // namespace

std::optional<std::string> package_against(const Capacity& gpu, const Strings& packages,
                                           const catalog::Catalog& catalog) {
  const auto* package = first(packages, [&](const std::string& name) {
    return gpu.capability && *gpu.capability < catalog.about(name).oldest_capability;
  });
  return package == nullptr ? std::nullopt : std::optional(*package);
}

Result<Offers> rank_offers(Estimator& estimator, const Workload& workload, const OfferRequest& request,
                           const catalog::Sites& sites, const catalog::Catalog& catalog) {
  OfferSearch search(estimator, workload, request);
  Offers offers;
  // Matching a name is the slow part, and a few GPUs serve many resources.
  std::map<std::pair<std::string, std::optional<double>>, Result<Capacity>> capacities;
  for (const std::string& site_name : request.sites) {
    const catalog::Site& site = sites.site.at(site_name);
    for (const auto& [name, resource] : site.resource) {
      if (resource.gpus == 0 || !resource.ranked) {
        continue;
      }
      const auto [entry, is_new] = capacities.try_emplace({resource.gpu, resource.gpu_mib});
      if (is_new) {
        entry->second = capacity_named(resource.gpu, resource.gpu_mib, catalog, estimator.knowledge());
      }
      const Result<Capacity>& gpu = entry->second;
      if (!gpu) {
        return fail("site.{}.resource.{} needs gpu_mib, its GPU's memory. For '{}', {}", site_name, name,
                    resource.gpu, gpu.error().message);
      }
      if (const auto package = package_against(*gpu, request.packages, catalog)) {
        offers.dropped[gpu->name] = *package;
        continue;
      }
      const auto placed = search.place(site, resource, *gpu);
      if (!placed) {
        continue;
      }
      const int nodes = static_cast<int>((placed->gpus + resource.gpus - 1) / resource.gpus);
      const auto longest = resource.most_hours(nodes);
      for (const catalog::Tariff tariff : {catalog::Tariff::regular, catalog::Tariff::spot}) {
        if (const auto cost = site.cost(resource, tariff, nodes * request.hours)) {
          offers.fitting.push_back(
              {site_name, site.title, name, resource.gpu_title.empty() ? gpu->name : resource.gpu_title,
               nodes, nodes * resource.gpus, spreading_flags(*placed), tariff, *cost,
               longest < request.hours ? longest : std::nullopt, !placed->flash_kernels});
        }
      }
    }
  }
  std::stable_sort(offers.fitting.begin(), offers.fitting.end(), [](const Offer& a, const Offer& b) {
    return std::pair(a.denomination(), a.amount()) < std::pair(b.denomination(), b.amount());
  });
  return offers;
}

}  // namespace gpuready::fit
