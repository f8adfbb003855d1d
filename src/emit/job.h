#pragma once

#include "catalog/sites.h"
#include "emit/template.h"

namespace gpuready::emit {

struct JobRequest {
  std::optional<std::string> resource;
  std::optional<std::string> account;
  std::optional<std::string> name;
  std::optional<std::string> image;
  int nodes = 1;
  std::optional<std::int64_t> gpus;  // for each node, like the next two
  std::optional<std::int64_t> cpus;
  std::optional<std::int64_t> memory_gb;
  std::int64_t seconds = 0;
  Strings modules;
  Strings variables;  // NAME=VALUE
  Strings secrets;    // NAME=FILE
  Strings command;
  // The CUDA release of the project's torch, if it is known.
  std::optional<std::string> cuda;
  std::string own_folder;
  // The user has named the project, so the script may trust it though it is another user's.
  bool names_project = false;
};

// H:MM:SS or D-H:MM:SS. Shorter forms mean different things to different schedulers.
std::optional<std::int64_t> parse_walltime(std::string_view text);

Result<Emitted> emit_job(const JobRequest& request, const catalog::Site& site, const catalog::Sites& sites,
                         const catalog::Catalog& catalog);

}  // namespace gpuready::emit
