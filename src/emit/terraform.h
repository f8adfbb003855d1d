#pragma once

#include "catalog/sites.h"
#include "emit/host_knowledge.h"
#include "emit/template.h"

namespace gpuready::emit {

struct MachineRequest {
  std::optional<std::string> resource;
  catalog::Tariff tariff = catalog::Tariff::regular;
  std::optional<std::string> name;
  std::optional<std::string> account;
  std::optional<std::string> zone;
  std::optional<std::int64_t> disk_gb;
};

Result<Emitted> emit_terraform(const MachineRequest& request, const catalog::Site& site,
                               const HostFacts& facts, const catalog::Catalog& catalog);

}  // namespace gpuready::emit
