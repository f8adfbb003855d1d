#pragma once

// A check is one file, machine/NAME.cpp or environment/NAME.cpp, that defines `Check NAME_check()`. The build
// finds it by its file name. docs/internals/checks.md has the rules.

#include <map>
#include <string>
#include <vector>

#include "catalog/cause_ids.h"
#include "checks/checks.h"

namespace gpuready::checks {

// What a check may need. A fact includes the one that it is marked with.
enum class Fact {
  this_machine,      // No other machine was named as the target.
  visible_gpu,       // this_machine, and CUDA_VISIBLE_DEVICES leaves one of its GPUs.
  reachable_driver,  // visible_gpu, and a program started here reaches the driver.
  gpu_readings,      // reachable_driver, and NVML was asked for the GPUs' state.
  environment,       // A Python environment was found.
  torch,             // environment, and torch is installed in it.
  torch_build,       // torch, and it is known which CUDA it was built for, if any.
  target_gpu,        // The target has a GPU, whether it was found or named.
  target_driver,     // The target's driver version is known.
};

struct Check {
  Topic topic;
  // Every cause that `run` may report or skip.
  std::vector<report::CauseId> causes;
  // Without one of these, `run` is not called and the causes are listed as skipped. Leave out a fact whose
  // absence rules the causes out: without torch, no package can conflict with torch.
  std::vector<Fact> needs;
  void (*run)(const CheckInput& input, Report& report);
};

// By file name. cmake/check_list.cmake generates the definition.
const std::map<std::string, Check>& all_checks();

// Throws std::logic_error if the check reports or skips a cause that it does not declare.
void run_check(const Check& check, const CheckInput& input, Report& report);

// Whether the fact is available. If it is not, `causes` are skipped. For a part of a check that needs more
// than the rest.
bool require(Fact fact, const std::vector<report::CauseId>& causes, const CheckInput& input, Report& report);

}  // namespace gpuready::checks
