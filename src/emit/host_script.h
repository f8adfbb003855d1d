#pragma once

#include "emit/host_knowledge.h"
#include "emit/template.h"

namespace gpuready::emit {

struct HostScriptRequest {
  std::optional<std::string> system;
  std::optional<std::string> gpu;
  std::optional<std::string> driver;
  std::optional<std::string> toolkit;
  // The CUDA release of the project's torch, which the toolkit should match.
  std::optional<std::string> project_cuda;
  // The default for `system`, from /etc/os-release, such as "ubuntu24".
  std::string local_system;
  bool reboots = false;
};

Result<GeneratedFile> emit_host_script(const HostScriptRequest& request, const HostSettings& settings,
                                       const catalog::Catalog& catalog);

}  // namespace gpuready::emit
