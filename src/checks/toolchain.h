#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checks/checks.h"

// Judges the compilers and the CUDA toolkit for a build, whether a package makes it at run time or setup
// does.
namespace gpuready::checks {

struct BuildNeeds {
  std::string subject;
  report::Severity severity = report::Severity::warning;
  bool cuda = false;
  std::optional<std::string> torch_cuda;
  // A package that insists on a toolkit of torch's own minor version.
  std::optional<std::string> exact_toolkit_for;
  const snapshot::Environment* environment = nullptr;  // null before there is one
};

void judge_host_tools(const CheckInput& input, const BuildNeeds& needs, report::Report& report);
void judge_toolkit(const CheckInput& input, const BuildNeeds& needs, report::Report& report);
void judge_nvcc_architectures(const CheckInput& input, const BuildNeeds& needs,
                              const std::vector<int>& capabilities, report::Report& report);

}  // namespace gpuready::checks
