#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checks/checks.h"

// Checks the compilers and the CUDA toolkit for a build: one that a package makes at run time, or one of
// setup.
namespace gpuready::checks {

struct BuildNeeds {
  std::string subject;
  report::Severity severity = report::Severity::warning;
  bool cuda = false;
  std::optional<std::string> torch_cuda;
  // A package that needs a toolkit of the same minor version as torch's CUDA.
  std::optional<std::string> exact_toolkit_for;
  const snapshot::Environment* environment = nullptr;  // null before there is one
};

void judge_host_tools(const CheckInput& input, const BuildNeeds& needs, Report& report);
void judge_toolkit(const CheckInput& input, const BuildNeeds& needs, Report& report);
void judge_nvcc_architectures(const CheckInput& input, const BuildNeeds& needs,
                              const std::vector<int>& capabilities, Report& report);

}  // namespace gpuready::checks
