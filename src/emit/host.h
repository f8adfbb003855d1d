#pragma once

#include "emit/host_knowledge.h"
#include "emit/template.h"

namespace gpuready::emit {

struct HostRequest {
  std::string system;
  std::optional<std::string> gpu;
  std::optional<std::string> driver;
  std::optional<std::string> toolkit;
  // The CUDA release of the project's torch, which the toolkit should match.
  std::optional<std::string> project_cuda;
  bool reboots = false;
};

Result<Emitted> emit_host(const HostRequest& request, const HostFacts& facts,
                          const catalog::Catalog& catalog);

}  // namespace gpuready::emit
