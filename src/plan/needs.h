#pragma once

#include "plan/request.h"

namespace gpuready::plan {

// A condition on "torch", "cuda" or "python". One with no name asks for the CUDA major version of PyPI's
// build.
struct Limit {
  formats::Requirement condition;
  std::string package;
  std::string because;
};

struct ReleaseOption {
  catalog::ExtensionRelease release;
  std::vector<Limit> limits;
  std::vector<Limit> build_limits;
};

struct NeededExtension {
  std::string name;
  const catalog::Extension* known = nullptr;
  Strings conditions;                  // on its version, as they were written
  std::vector<ReleaseOption> options;  // the releases that meet them, the preferred one first
  bool own_source = false;             // the user names the repository to build it from
};

// What the requested packages ask of the stack, beyond what their metadata tells a resolver.
struct Needs {
  Strings packages;  // all that are known to be in the environment, in order
  std::set<std::string> package_set;
  Strings added;
  // The requirements and constraints on torch and its companions, and the optional ones.
  std::vector<formats::Requirement> torch_conditions;
  std::vector<formats::Requirement> torch_wishes;
  std::vector<NeededExtension> extensions;
  // Packages other than extensions that run nvcc, when they are installed or later.
  Strings cuda_compilers;
  std::vector<Limit> limits;
  std::vector<Limit> preferences;
  std::vector<const catalog::PackageRule*> rules;

  bool includes(const std::string& package) const { return package_set.contains(package); }
};

// All that ranking reads. When more is learnt, a new one is made.
struct PlanProblem {
  PlanProblem(PlanRequest asked, IndexFacts learnt, const catalog::Catalog& known);

  const PlanRequest request;
  const IndexFacts facts;
  const catalog::Catalog& catalog;
  const catalog::StackKnowledge& stacks;
  const Needs needs;
};

bool is_torch_or_companion(const std::string& name, const catalog::Catalog& catalog);
// Whether the package's presence or version can change the choice of a stack.
bool affects_plan(const std::string& name, const PlanProblem& problem);
// "2.1.0" for "torch==2.1.0+cu118".
std::optional<std::string> exact_version(const formats::Requirement& requirement);

}  // namespace gpuready::plan
