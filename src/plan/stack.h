#pragma once

#include <functional>

#include "plan/problem.h"

namespace gpuready::plan {

GPUREADY_ENUM(SourceKind, none, wheel, build, checkout)

// Where one extension, a package that is compiled against torch, comes from.
struct ExtensionSource {
  std::string name;
  std::string version;
  SourceKind kind = SourceKind::none;
  std::string source;  // for a wheel: the key of its source in data/stacks/sources.toml
  int cost = 0;
  std::string file_cuda;                    // the CUDA version as the wheel's file name spells it
  std::map<std::string, std::string> urls;  // of its wheel and its siblings' wheels, once they are confirmed
  GPUREADY_FIELDS(name, version, kind, source, cost, urls)
};

// A Python, a build of torch, and the extensions and CUDA toolkit that go with them.
struct Stack {
  PythonOption python;
  std::string version;  // of torch
  const catalog::TorchRelease* release = nullptr;
  const catalog::TorchBuild* build = nullptr;
  TorchSource source = TorchSource::default_index;
  // "+cu128" if the packages' versions end with that, as on PyTorch's index.
  std::string local_version;
  std::vector<ExtensionSource> extensions;
  ToolkitChoice toolkit;

  // The extensions that must be compiled.
  std::vector<ExtensionSource> builds() const;
  int cost() const;
  // The value of torch.__version__.
  std::string full_version() const { return version + "+" + build->tag(); }
  bool has_build_of(const CurrentTorch& current) const;
  bool has_release_of(const CurrentTorch& current) const;
};

// What a stack can be incompatible with, in the order in which a refusal names them.
enum class Incompatibility {
  requirement,
  platform,
  source,
  glibc,
  gpu,
  driver,
  python,
  limit,
  extension,
  toolkit
};

// `tag` is such as "cu128". Null if the release has no such build.
const catalog::TorchBuild* find_build(const catalog::TorchRelease& release, std::string_view platform,
                                      std::string_view tag);

// Every stack in the catalogue that meets the request and has not failed, best first.
std::vector<Stack> rank_stacks(const PlanProblem& problem);

// Every stack in the catalogue, suitable or not. `filter` sees each one before its extensions' sources are
// chosen, which is the slow part.
std::vector<Stack> all_stacks(const PlanProblem& problem,
                              const std::function<bool(const Stack&)>& filter = nullptr);
std::vector<Incompatibility> find_incompatibilities(const Stack& stack, const PlanProblem& problem);

// How hard it is to get a good toolkit for the stack; 0 is best.
int toolkit_penalty(const Stack& stack, const snapshot::Target& target);
// How many days after the project's cutoff this torch was released; 0 if it was released before.
int days_past_cutoff(const Stack& stack, const IndexFacts& facts);
// Whether the stack also suits the GPUs and the driver that are assumed when the target's are not known.
bool meets_assumptions(const Stack& stack, const PlanProblem& problem);

}  // namespace gpuready::plan
