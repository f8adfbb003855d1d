#include "catalog/cause_ids.h"
#include "plan/refusal.h"
#include "support.h"
#include "util/dates.h"

namespace gpuready {
namespace {

plan::PlanProblem request_for(const snapshot::TargetFlags& flags, const std::string& requirement = "torch",
                              const std::string& python = "3.12", const plan::IndexFacts& facts = {}) {
  static const auto stacks = std::make_shared<const catalog::StackKnowledge>(
      catalog::StackKnowledge::load(built_in_catalog()).value());
  return {
      {.requirements = {*formats::Requirement::parse(requirement)},
       .target =
           snapshot::apply_flags({.platform = "x86_64", .glibc = "2.36"}, flags, built_in_catalog()).value(),
       .pythons = {{python, python + ".1", "/usr/bin/python3"}},
       .stacks = stacks},
      facts,
      built_in_catalog()};
}

std::string best_stack(const plan::PlanProblem& problem) {
  const plan::Stack stack = plan::rank_stacks(problem).at(0);
  return fmt::format("{} {} {}", stack.python.series, stack.full_version(),
                     stack.source == plan::TorchSource::default_index ? "pypi" : "torch-index");
}

}  // namespace

TEST_CASE("the newest torch that suits, from PyPI where its build does") {
  CHECK(best_stack(request_for({{"A100"}, "570.86.15"})) == "3.12 2.14.1+cu126 torch-index");
  CHECK(best_stack(request_for({{"RTX 5090"}, "570.86.15"})) == "3.12 2.11.0+cu128 torch-index");
  CHECK(best_stack(request_for({{"V100"}, "580.65.06"})) == "3.12 2.14.1+cu126 torch-index");
  CHECK(best_stack(request_for({{"A100"}, "470.57.02"})) == "3.12 2.7.1+cu118 torch-index");
  CHECK(best_stack(request_for({{"H100"}, "580.65.06"}, "torch<2.15")) == "3.12 2.14.1+cu130 pypi");
  CHECK(best_stack(request_for({{"H100"}, "535.54.03"}, "torchvision==0.23.*")) == "3.12 2.8.0+cu128 pypi");
  CHECK(best_stack(request_for({{"H100"}, "580.65.06"}, "torch==2.9.1+cu126")) ==
        "3.12 2.9.1+cu126 torch-index");
  CHECK(best_stack(request_for({.gpus = {"H100"}, .driver = "550.54.14", .glibc = "2.17"})) ==
        "3.12 2.6.0+cu124 pypi");
}

TEST_CASE("on aarch64, PyPI's CPU-only builds are never chosen") {
  CHECK(best_stack(request_for({{"GH200"}, "575.57.08"}, "torch==2.10.0")) ==
        "3.12 2.10.0+cu129 torch-index");
}

TEST_CASE("an installed Python is preferred, unless it is very old") {
  CHECK(best_stack(request_for({{"H100"}, "580.65.06"}, "torch", "3.10")) == "3.10 2.14.1+cu130 pypi");
  CHECK(best_stack(request_for({{"H100"}, "580.65.06"}, "torch<2.15", "3.8")) == "3.12 2.14.1+cu130 pypi");
}

TEST_CASE("an old torch limits the Python, and its CUDA must still suit the GPU") {
  CHECK(best_stack(request_for({{"H100"}, "570.86.15"}, "torch==2.1.2")) == "3.11 2.1.2+cu121 pypi");
  CHECK(best_stack(request_for({{"A100"}, "570.86.15"}, "torch==2.0.1", "3.10")) == "3.10 2.0.1+cu117 pypi");
  CHECK(best_stack(request_for({{"H100"}, "570.86.15"}, "torch==2.0.1", "3.10")) ==
        "3.10 2.0.1+cu118 torch-index");
}

TEST_CASE("an old project gets the torch and the Python of its time, or the first that suits after it") {
  const plan::IndexFacts facts{.cutoff_day = parse_day("2023-12-31")};
  CHECK(best_stack(request_for({{"H100"}, "580.65.06"}, "torch", "3.13", facts)) == "3.11 2.1.2+cu121 pypi");
  CHECK(best_stack(request_for({{"B200"}, "580.65.06"}, "torch", "3.11", facts)) ==
        "3.11 2.7.0+cu128 torch-index");
}

TEST_CASE("with no target, a CUDA 12 build for Ampere to Blackwell is assumed") {
  CHECK(best_stack(request_for({})) == "3.12 2.10.0+cu128 pypi");
  CHECK(best_stack(request_for({}, "torch==2.15.0")) == "3.12 2.15.0+cu132 pypi");
}

TEST_CASE("a refusal names what collides, and each single change that helps") {
  const report::Finding finding = plan::explain_refusal(request_for({{"T4"}, "570.86.15"}, "torch==2.15.0"));
  CHECK(finding.id == cause::no_solution);
  CHECK(contains(finding.evidence.at(0), "needs driver 580 or newer, and the driver is 570.86.15"));
  CHECK(plan::nearest_stack(request_for({{"T4"}, "570.86.15"}, "torch==2.15.0"))->version == "2.14.1");
  CHECK(plan::nearest_stack(request_for({{"B200"}, "570.86.15"}, "torch==2.1.2"))->version == "2.7.0");
  CHECK(plan::nearest_stack(request_for({{"A100"}, "570.86.15"}, "torch==1.13.1"))->version == "2.0.0");
  CHECK(finding.values.at(fix::driver) == Strings{"580"});
  CHECK(plan::explain_refusal(request_for({{"sm_35"}})).id == cause::gpu_arch_unsupported);
}

}  // namespace gpuready
