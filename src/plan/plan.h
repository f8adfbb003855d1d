#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plan/stack.h"

namespace gpuready::plan {

GPUREADY_ENUM(PackageSource, wheel, build)

struct PlannedPackage {
  std::string name;
  std::string version;  // empty when no index was asked
  PackageSource source = PackageSource::wheel;
  std::map<std::string, std::string> build_environment;
  std::optional<std::string> url;  // of a wheel or repository that the plan chose
  GPUREADY_FIELDS(name, version, source, build_environment, url)
};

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

// The packages that the catalogue alone can name: torch, and whatever was asked for.
std::vector<PlannedPackage> catalog_packages(const Stack& stack, const PlanProblem& problem);

// The plan of a stack, from the packages that the resolver or the catalogue named for it.
Plan describe_plan(const Stack& stack, std::vector<PlannedPackage> packages, const std::string& folder,
                   const PlanProblem& problem);

// Adds the plan, a line of reasons for each choice, and what was assumed. `held_back` says why the
// indexes ruled out a better stack, if they did.
void report_plan(const Plan& plan, const Stack& stack, const PlanProblem& problem,
                 const std::string& held_back, report::Report& report);

}  // namespace gpuready::plan
