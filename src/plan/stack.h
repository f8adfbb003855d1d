#pragma once

#include <functional>

#include "plan/needs.h"

namespace gpuready::plan {

GPUREADY_ENUM(SupplyKind, none, wheel, build, checkout)

// Where one extension comes from.
struct Supply {
  std::string name;
  std::string version;
  SupplyKind kind = SupplyKind::none;
  std::string source;  // of a wheel
  int cost = 0;
  std::string file_cuda;                    // as WheelRow has it
  std::map<std::string, std::string> urls;  // its wheel and its siblings', once they are confirmed
  GPUREADY_FIELDS(name, version, kind, source, cost, urls)
};

// A Python, a build of torch, and what the extensions then come from.
struct Stack {
  PythonOption python;
  std::string version;
  const catalog::TorchRelease* release = nullptr;
  const catalog::TorchBuild* build = nullptr;
  TorchSource source = TorchSource::default_index;
  // "+cu128" where the packages' versions have that ending, as on PyTorch's index.
  std::string local_version;
  std::vector<Supply> supplies;
  ToolkitChoice toolkit;

  std::vector<Supply> builds() const;
  int cost() const;
  // As torch.__version__ has it.
  std::string full_version() const { return version + "+" + build->tag(); }
  bool is_one_of(const KeptTorch& kept) const;
};

// Why a stack cannot be used. The order is the order in which they are tested.
enum class Obstacle { requirement, platform, source, glibc, gpu, driver, python, limit, supply, toolkit };

// Every stack in the catalogue that meets the request and has not failed, best first.
std::vector<Stack> rank_stacks(const PlanProblem& problem);

// Every stack in the catalogue, suitable or not. `wanted` sees each before its supplies are chosen, which is
// the slow part.
std::vector<Stack> all_stacks(const PlanProblem& problem,
                              const std::function<bool(const Stack&)>& wanted = nullptr);
std::vector<Obstacle> obstacles_of(const Stack& stack, const PlanProblem& problem);

// How far the toolkit is from being at hand; 0 is best.
int toolkit_distance(const Stack& stack, const snapshot::Target& target);
// How many days after the project's cutoff this torch was released; 0 for one before it.
int days_past_cutoff(const Stack& stack, const IndexFacts& facts);

// Whether the stack also suits what is assumed of a GPU or driver that is not known.
bool meets_assumptions(const Stack& stack, const snapshot::Target& target, const catalog::Catalog& catalog);

}  // namespace gpuready::plan
