#pragma once

#include "plan/request.h"

namespace gpuready::plan {

// A version condition that `package` puts on "torch", "cuda" or "python". A condition without a name
// requires the CUDA major version of PyPI's torch.
struct StackLimit {
  formats::Requirement condition;
  std::string package;
  std::string reason;
};

struct CandidateRelease {
  catalog::ExtensionRelease release;
  std::vector<StackLimit> limits;
  std::vector<StackLimit> build_limits;  // these apply only if it is compiled
};

struct NeededExtension {
  std::string name;
  const catalog::Extension* data = nullptr;
  Strings conditions;                      // on its version, as the user wrote them
  std::vector<CandidateRelease> releases;  // those that meet the conditions, the preferred one first
  bool own_source = false;                 // the user names the repository to build it from
};

// What the requested packages need from the stack, beyond what their metadata tells a resolver.
struct PackageNeeds {
  Strings packages;  // all that are known to be in the environment, in order
  std::set<std::string> package_set;
  Strings added;  // requirements that the rules add, since the packages do not declare them
  // The requirements and constraints on torch and its companions (torchvision and torchaudio).
  std::vector<formats::Requirement> torch_conditions;
  std::vector<formats::Requirement> optional_torch_conditions;
  std::vector<NeededExtension> extensions;
  // Packages other than extensions that run nvcc, when they are installed or later.
  Strings nvcc_users;
  std::vector<StackLimit> limits;
  std::vector<StackLimit> preferences;
  std::vector<const catalog::PackageRule*> rules;

  bool includes(const std::string& package) const { return package_set.contains(package); }
};

// Everything that ranking reads. It is constant: to add a fact, construct another PlanProblem.
struct PlanProblem {
  PlanProblem(PlanRequest new_request, IndexFacts new_facts, const catalog::Catalog& data);

  const PlanRequest request;
  const IndexFacts facts;
  const catalog::Catalog& catalog;
  const catalog::StackKnowledge& stacks;
  const PackageNeeds needs;
  const std::vector<int> capabilities;  // of the target's GPUs, as far as they are known; ascending
};

bool is_torch_or_companion(const std::string& name, const catalog::Catalog& catalog);
// Whether the package's presence or version can change the choice of a stack.
bool affects_plan(const std::string& name, const PlanProblem& problem);
// "2.1.0" for "2.1.0+cu118", as PEP 440 defines it.
std::string public_version(std::string_view version);
// "2.1.0" for "torch==2.1.0+cu118". Nothing for a range.
std::optional<std::string> exact_version(const formats::Requirement& requirement);
// Like Requirement::accepts(), but a pin's local version is ignored.
bool accepts_release(const formats::Requirement& requirement, const std::string& version);

}  // namespace gpuready::plan
