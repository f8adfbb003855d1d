#pragma once

#include "catalog/sites.h"
#include "emit/template.h"

namespace gpuready::emit {

struct BatchScriptRequest {
  std::optional<std::string> resource;
  std::optional<std::string> account;
  std::optional<std::string> name;
  std::optional<std::string> image;
  int nodes = 1;
  std::optional<std::int64_t> gpus;  // for each node, like the next two
  std::optional<std::int64_t> cpus;
  std::optional<std::int64_t> memory_gb;
  std::optional<std::int64_t> seconds;
  Strings modules;
  Strings variables;                        // NAME=VALUE
  std::optional<std::int64_t> warn_before;  // in seconds
  Strings secrets;                          // NAME=FILE
  Strings command;
  std::optional<std::string> project_cuda;  // the CUDA release of the project's torch
  std::string gpuready_folder;
  bool trusts_project = false;  // even if it is another user's
};

// H:MM:SS or D-H:MM:SS. Shorter forms mean different things to different schedulers.
std::optional<std::int64_t> parse_walltime(std::string_view text);

Result<GeneratedFile> emit_batch_script(const BatchScriptRequest& request, const catalog::Site& site,
                                        const catalog::Sites& sites, const catalog::Catalog& catalog);

}  // namespace gpuready::emit
