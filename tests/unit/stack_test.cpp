// How the planner ranks stacks, from a request and the facts learnt from the indexes.
#include "plan/extension_sources.h"
#include "planner_support.h"
#include "util/dates.h"

namespace gpuready {
namespace {

const snapshot::TargetFlags k_a100_driver_570{{"A100"}, "570.86.15"};
const snapshot::TargetFlags k_h100_driver_570{{"H100"}, "570.86.15"};
const snapshot::TargetFlags k_h100_driver_580{{"H100"}, "580.65.06"};

plan::Stack best_stack(const plan::PlanRequest& request, const plan::IndexFacts& facts = {}) {
  return plan::rank_stacks(plan_problem(request, facts)).at(0);
}

// Such as "3.12 2.8.0+cu128 pypi".
std::string best_torch(const plan::PlanRequest& request, const plan::IndexFacts& facts = {}) {
  const plan::Stack stack = best_stack(request, facts);
  return fmt::format("{} {} {}", stack.python.series, stack.full_version(),
                     stack.source == plan::TorchSource::default_index ? "pypi" : "torch-index");
}

plan::PlanRequest with_installed_python(const std::string& series, plan::PlanRequest request) {
  request.pythons = {{series, series + ".1", "/usr/bin/python3"}};
  return request;
}

}  // namespace

TEST_CASE("the driver limits the CUDA version") {
  CHECK(best_torch(plan_request({{"A100"}, "470.57.02"})) == "3.12 2.7.1+cu118 torch-index");
  CHECK(best_torch(plan_request(k_a100_driver_570)) == "3.12 2.14.1+cu126 torch-index");
  CHECK(best_torch(plan_request(k_h100_driver_580, {"torch<2.15"})) == "3.12 2.14.1+cu130 pypi");
}

TEST_CASE("the build must have code for every GPU") {
  CHECK(best_torch(plan_request({{"RTX 5090"}, "570.86.15"})) == "3.12 2.11.0+cu128 torch-index");
  CHECK(best_torch(plan_request({{"A100", "RTX 5090"}, "570.86.15"})) == "3.12 2.11.0+cu128 torch-index");
  CHECK(best_torch(plan_request({{"V100"}, "580.65.06"})) == "3.12 2.14.1+cu126 torch-index");
}

TEST_CASE("a companion's version, a local version and an old glibc each limit torch") {
  CHECK(best_torch(plan_request({{"H100"}, "535.54.03"}, {"torchvision==0.23.*"})) ==
        "3.12 2.8.0+cu128 pypi");
  CHECK(best_torch(plan_request(k_h100_driver_580, {"torch==2.9.1+cu126"})) ==
        "3.12 2.9.1+cu126 torch-index");
  CHECK(best_torch(plan_request({.gpus = {"H100"}, .driver = "550.54.14", .glibc = "2.17"})) ==
        "3.12 2.6.0+cu124 pypi");
}

TEST_CASE("on aarch64, PyPI's CPU-only builds are never chosen") {
  CHECK(best_torch(plan_request({{"GH200"}, "575.57.08"}, {"torch==2.10.0"})) ==
        "3.12 2.10.0+cu129 torch-index");
}

TEST_CASE("an installed Python is preferred, unless it is very old") {
  const plan::PlanRequest request = plan_request(k_h100_driver_580, {"torch<2.15"});
  CHECK(best_torch(with_installed_python("3.10", plan_request(k_h100_driver_580))) ==
        "3.10 2.14.1+cu130 pypi");
  CHECK(best_torch(with_installed_python("3.8", request)) == "3.12 2.14.1+cu130 pypi");
  CHECK(best_stack(with_installed_python("3.8", request), {.can_download_python = false}).python.series ==
        "3.8");
}

TEST_CASE("an old torch limits the Python, and its CUDA must still suit the GPU") {
  CHECK(best_torch(plan_request(k_h100_driver_570, {"torch==2.1.2"})) == "3.11 2.1.2+cu121 pypi");
  CHECK(best_torch(with_installed_python("3.10", plan_request(k_a100_driver_570, {"torch==2.0.1"}))) ==
        "3.10 2.0.1+cu117 pypi");
  CHECK(best_torch(with_installed_python("3.10", plan_request(k_h100_driver_570, {"torch==2.0.1"}))) ==
        "3.10 2.0.1+cu118 torch-index");
}

TEST_CASE("with no target, a CUDA 12 build for Ampere to Blackwell is assumed") {
  CHECK(best_torch(plan_request({})) == "3.12 2.10.0+cu128 pypi");
  CHECK(best_torch(plan_request({}, {"torch==2.15.0"})) == "3.12 2.15.0+cu132 pypi");
}

TEST_CASE("the project's torch stays, and if it is locked even an extension's wheel does not move it") {
  plan::PlanRequest request = plan_request(k_a100_driver_570);
  request.current_torch = {{"2.8.0+cu128"}};
  CHECK(best_stack(request).full_version() == "2.8.0+cu128");

  request = plan_request(k_a100_driver_570, {"causal-conv1d"});
  request.current_torch = {{"2.14.1+cu126"}};
  CHECK(best_stack(request).builds().empty());
  request.current_torch.is_locked = true;
  CHECK(best_stack(request).full_version() == "2.14.1+cu126");
  CHECK(best_stack(request).builds().size() == 1);
}

TEST_CASE("an old project gets the torch and the Python of its time, or the first that suits after it") {
  const plan::IndexFacts facts{.cutoff_day = parse_day("2023-12-31")};
  CHECK(best_torch(with_installed_python("3.13", plan_request(k_h100_driver_580)), facts) ==
        "3.11 2.1.2+cu121 pypi");
  CHECK(best_torch(with_installed_python("3.11", plan_request({{"B200"}, "580.65.06"})), facts) ==
        "3.11 2.7.0+cu128 torch-index");
}

TEST_CASE("facts from the indexes change the choice of torch and Python") {
  const plan::PlanRequest request = plan_request(k_a100_driver_570);
  CHECK(best_torch(request, {.failed_stacks = {{.source = plan::TorchSource::torch_index}}}) ==
        "3.12 2.10.0+cu128 pypi");
  CHECK(best_torch(request, {.newest_torch = "2.8.0"}) == "3.12 2.8.0+cu128 pypi");
  CHECK(best_stack(request, {.without_wheels = {{"3.12", {"native"}}}}).python.series != "3.12");
  CHECK(plan::rank_stacks(plan_problem(request, {.failed_stacks = {plan::StackPattern()}})).empty());
}

TEST_CASE("a dependency that the installer found brings its rule with it") {
  const plan::Stack stack =
      best_stack(plan_request(k_a100_driver_570), {.versions = {{"bitsandbytes", "0.45.0"}}});
  CHECK(stack.version == "2.5.1");
}

TEST_CASE("an extension comes from another source when one fails, and is compiled when all do") {
  const plan::PlanRequest request = plan_request(k_a100_driver_570, {"flash-attn==2.8.3", "torch==2.8.0"});
  const plan::Stack stack = best_stack(request);
  const plan::ExtensionSource& wheel = stack.extensions.at(0);
  CHECK(wheel.kind == plan::SourceKind::wheel);

  plan::IndexFacts facts{.failed_extension_sources = {plan::extension_source_key(wheel, stack)}};
  const plan::Stack second = best_stack(request, facts);
  CHECK(plan::extension_source_key(second.extensions.at(0), second) !=
        plan::extension_source_key(wheel, stack));

  for (const auto& source : request.stacks->wheel_source) {
    facts.unreachable_wheel_sources.insert(source.first);
  }
  CHECK(best_stack(request, facts).builds().at(0).name == "flash-attn");
}

}  // namespace gpuready
