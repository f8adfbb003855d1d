// What the planner says when no stack meets a request.
#include "catalog/cause_ids.h"
#include "planner_support.h"

namespace gpuready {
namespace {

const snapshot::TargetFlags k_a100{{"A100"}, "570.86.15"};

plan::Refusal refusal_of(const plan::PlanRequest& request) {
  REQUIRE(plan::rank_stacks(plan_problem(request)).empty());
  return plan::explain_refusal(plan_problem(request));
}

bool has_evidence(const plan::Refusal& refusal, std::string_view text) {
  return contains(join(refusal.findings.at(0).evidence, "\n"), text);
}

Strings offered(const plan::Refusal& refusal, const report::FixKey& key) {
  return refusal.findings.at(0).values.at(key);
}

}  // namespace

TEST_CASE("a refusal for an old driver offers the oldest one that works") {
  const plan::Refusal refusal = refusal_of(plan_request({{"T4"}, "570.86.15"}, {"torch==2.15.0"}));
  CHECK(refusal.findings.at(0).id == cause::no_solution);
  CHECK(refusal.is_version_conflict);
  CHECK(has_evidence(refusal, "needs driver 580 or newer, and the driver is 570.86.15"));
  CHECK(offered(refusal, fix::driver) == Strings{"580"});
}

TEST_CASE("a refusal for a GPU that is too new for the pinned torch, or too old for any") {
  CHECK(has_evidence(refusal_of(plan_request({{"B200"}, "580.65.06"}, {"torch==2.5.1"})), "does not run on"));
  const plan::Refusal refusal = refusal_of(plan_request({{"sm_35"}}));
  CHECK(refusal.findings.at(0).id == cause::gpu_arch_unsupported);
  CHECK_FALSE(refusal.is_version_conflict);
}

TEST_CASE("a refusal for a torch that is unknown, or has no CUDA build for the processor") {
  CHECK(has_evidence(refusal_of(plan_request(k_a100, {"torch==99"})),
                     "no known CUDA build for x86_64 meets torch==99"));
  CHECK(has_evidence(refusal_of(plan_request({{"GH200"}, "575.57.08"}, {"torch==2.0.1"})),
                     "no known CUDA build for aarch64"));
}

TEST_CASE("a refusal for an old glibc") {
  const auto request =
      plan_request({.gpus = {"A100"}, .driver = "570.86.15", .glibc = "2.17"}, {"torch==2.8.0"});
  CHECK(offered(refusal_of(request), fix::glibc) == Strings{"2.28"});
}

TEST_CASE("a refusal for the Python") {
  plan::PlanRequest request = plan_request(k_a100, {"torch==2.1.2"});
  request.fixed_python = {"3.13", "3.13"};
  CHECK(has_evidence(refusal_of(request), "and not for 3.13"));
  CHECK(refusal_of(request).working_python == "3.11");

  request.fixed_python.reset();
  request.requires_python = {{"<", "3"}};
  CHECK(has_evidence(refusal_of(request), "requires-python allows no Python"));
}

TEST_CASE("a refusal for the index that the project names") {
  plan::PlanRequest request = plan_request(k_a100);
  request.project_torch = {"https://mirror.example/cpu", "cpu"};
  CHECK(has_evidence(refusal_of(request), "is not in https://mirror.example/cpu"));
}

TEST_CASE("a refusal for a package's limit on torch names the package and the reason") {
  const plan::Refusal refusal = refusal_of(plan_request(k_a100, {"bitsandbytes==0.45.0", "torch>=2.6"}));
  CHECK(has_evidence(refusal, "does not meet torch<2.6, which bitsandbytes needs (it imports triton.ops"));
  CHECK(refusal.limiting_packages == std::set<std::string>{"bitsandbytes"});
}

TEST_CASE("a refusal for an extension that has no wheel and does not compile") {
  const plan::Refusal refusal =
      refusal_of(plan_request({{"H100"}, "580.65.06"}, {"flash-attn", "torch==2.15.0"}));
  CHECK(has_evidence(refusal, "its source builds only with torch<2.14"));
  CHECK(refusal.limiting_packages == std::set<std::string>{"flash-attn"});
}

TEST_CASE("a refusal for the named toolkit") {
  plan::PlanRequest request =
      plan_request({.gpus = {"A100"}, .driver = "570.86.15", .toolkit = "12.4"}, {"apex", "torch==2.10.0"});
  request.host.toolkits = {{plan::ToolkitKind::installed, "12.4"}};
  CHECK(offered(refusal_of(request), fix::toolkit) == Strings{"12.6"});
}

TEST_CASE("packages that no stack can help are refused before ranking") {
  const auto refuse = [](const std::string& gpu, const Strings& requirements) {
    return plan::refuse_packages(plan_problem(plan_request({{gpu}}, requirements)));
  };
  CHECK(refuse("A100", {"flash-attn"}).findings.empty());
  CHECK(refuse("T4", {"flash-attn"}).unsupported_packages == Strings{"flash-attn"});
  CHECK(refuse("B200", {"flash-attn-3"}).unsupported_packages == Strings{"flash-attn-3"});
  CHECK(has_evidence(refuse("T4", {"training-hub[cuda]"}), "it comes with the packages or extras"));
  CHECK(refuse("A100", {"megatron-deepspeed", "megatron-core"}).limiting_packages.contains("megatron-core"));
}

TEST_CASE("the nearest stack that suits may be older or newer than the pinned one") {
  const auto nearest = [](const std::string& gpu, const std::string& requirement) {
    return plan::nearest_stack(plan_problem(plan_request({{gpu}, "570.86.15"}, {requirement})))
        .value()
        .version;
  };
  CHECK(nearest("T4", "torch==2.15.0") == "2.14.1");
  CHECK(nearest("B200", "torch==2.1.2") == "2.7.0");
  CHECK(nearest("A100", "torch==1.13.1") == "2.0.0");
}

}  // namespace gpuready
