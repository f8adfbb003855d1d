#pragma once

#include <map>
#include <optional>
#include <string>

#include "util/fields.h"
#include "util/text.h"

namespace gpuready::catalog {

GPUREADY_ENUM(RunTimeBuild, nothing, host_code, cuda_code)

// From data/packages.toml, which explains each.
struct PackageKnowledge {
  bool needs_torch_cuda_major = false;
  std::optional<std::string> needs_torch_cuda_minor_before;
  int oldest_capability = 0;
  std::optional<std::string> without_it;
  RunTimeBuild compiles = RunTimeBuild::nothing;
  std::optional<int> needs_exact_toolkit_from;
  Strings kernel_modules;
  bool imports_its_kernels = false;
  std::map<std::string, std::string> build_variables;
  std::optional<std::string> source;
  std::string impostor_requires;
  std::optional<std::string> numpy2_from;
  Strings main_imports;
  std::optional<std::string> cuda_library;
  std::string cuda_variable;
  std::optional<std::string> takes_nearest_cuda_from;
  GPUREADY_FIELDS(needs_torch_cuda_major, needs_torch_cuda_minor_before, oldest_capability, without_it,
                  compiles, needs_exact_toolkit_from, kernel_modules, imports_its_kernels, build_variables,
                  source, impostor_requires, numpy2_from, main_imports, cuda_library, cuda_variable,
                  takes_nearest_cuda_from)
};

}  // namespace gpuready::catalog
