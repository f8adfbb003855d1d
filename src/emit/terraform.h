#pragma once

#include "catalog/sites.h"
#include "emit/host_knowledge.h"
#include "emit/template.h"

namespace gpuready::emit {

struct TerraformRequest {
  std::optional<std::string> resource;
  catalog::Tariff tariff = catalog::Tariff::regular;
  std::optional<std::string> name;
  std::optional<std::string> account;
  std::optional<std::string> zone;
  std::optional<std::int64_t> disk_gb;
};

Result<GeneratedFile> emit_terraform(const TerraformRequest& request, const catalog::Site& site,
                                     const HostSettings& settings, const catalog::Catalog& catalog);

}  // namespace gpuready::emit
