#pragma once

#include "plan/stack.h"

namespace gpuready::plan {

GPUREADY_ENUM(PackageSource, wheel, build)

struct PlannedPackage {
  std::string name;
  std::string version;  // empty if no index was asked
  PackageSource source = PackageSource::wheel;
  std::map<std::string, std::string> build_environment;
  std::optional<std::string> url;  // of a wheel or repository that the plan chose
  GPUREADY_FIELDS(name, version, source, build_environment, url)
};

// The "plan" member of the JSON report.
struct Plan {
  std::string python;
  std::string cuda;
  std::optional<std::string> torch_index;
  std::map<std::string, std::string> environment;
  std::vector<PlannedPackage> packages;
  std::optional<std::string> toolkit;
  Strings modules;
  // The lines, extras and files of the project that are not used, each with the reason.
  Strings left_out;
  GPUREADY_FIELDS(python, cuda, torch_index, toolkit, modules, environment, packages, left_out)
};

// The packages that are known without an index: torch, and those that were requested.
std::vector<PlannedPackage> catalog_packages(const Stack& stack, const PlanProblem& problem);

// `packages` are from the installer or from catalog_packages(). `folder` is the project's.
Plan make_plan(const Stack& stack, std::vector<PlannedPackage> packages, const std::string& folder,
               const PlanProblem& problem);

// One section with the reason for each choice, and findings about builds and assumptions. `why_not_newer`
// says why the indexes ruled out a better stack, if they did.
report::Report report_plan(const Plan& plan, const Stack& stack, const PlanProblem& problem,
                           const std::string& why_not_newer);

}  // namespace gpuready::plan
