#include "catalog/cause_ids.h"
#include "catalog/topics.h"
#include "support.h"

namespace gpuready {
namespace {

// The parts of data/selftest/ that name causes and conditions.
struct NamedCause {
  report::CauseId cause;
  std::vector<report::FixKey> fixes;
  GPUREADY_FIELDS(cause, fixes)
};

struct SelftestTables {
  std::map<std::string, NamedCause> cuda_error;
  std::map<std::string, NamedCause> remedy;
  GPUREADY_FIELDS(cuda_error, remedy)
};

struct SelftestNames {
  SelftestTables selftest;
  GPUREADY_FIELDS(selftest)
};

}  // namespace

TEST_CASE("data/selftest/ names only causes that exist, and conditions of their fixes") {
  const SelftestTables tables =
      catalog::read_topic<SelftestNames>(built_in_catalog(), "selftest").value().selftest;
  for (const auto& table : {tables.cuda_error, tables.remedy}) {
    CHECK_FALSE(table.empty());
    for (const auto& entry : table) {
      CAPTURE(entry.first);
      REQUIRE(built_in_catalog().cause.contains(entry.second.cause));
      for (const report::FixKey& key : entry.second.fixes) {
        CHECK_MESSAGE(
            any(built_in_catalog().cause.at(entry.second.cause).fix,
                [&](const catalog::FixTemplate& fix) { return fix.when == key || fix.unless == key; }),
            key.text());
      }
    }
  }
}

TEST_CASE("GPU names are forgiving, but never a guess") {
  const auto named = [](std::string_view name) {
    return built_in_catalog().gpu_named(name).value_or(catalog::GpuModel()).name;
  };
  for (const char* name :
       {"A100", "a100-80gb", "a100_40GB", "NVIDIA A100-SXM4-80GB", "a10080gb", "A100 80GB PCIe"}) {
    CHECK(named(name) == "A100");
  }
  CHECK(named("a10") == "A10");
  CHECK(named("NVIDIA A10G") == "A10G");
  CHECK(named("l40s") == "L40S");
  CHECK(named("Tesla V100-SXM2-16GB") == "V100");
  CHECK(named("NVIDIA GeForce RTX 5090") == "RTX 5090");
  CHECK(named("5090") == "RTX 5090");
  CHECK(named("NVIDIA GH200 480GB") == "GH200");
  CHECK(named("NVIDIA RTX PRO 6000 Blackwell Server Edition") == "RTX PRO 6000");
  CHECK(named("A1000").empty());
  CHECK(named("T400").empty());
  CHECK(named("MI300X").empty());
  CHECK(built_in_catalog().gpu_named("sm_120")->capability == 120);
  CHECK(built_in_catalog().gpu_named("8.6")->capability == 86);
}

TEST_CASE("which code runs on which GPU") {
  const catalog::CudaKnowledge& cuda = built_in_catalog().cuda;
  CHECK(cuda.runs_on({86}, 89));
  CHECK_FALSE(cuda.runs_on({86}, 80));
  CHECK_FALSE(cuda.runs_on({100}, 120));
  CHECK(cuda.runs_on({80, "", "8.0"}, 120));
  CHECK_FALSE(cuda.runs_on({90, "", "8.0"}, 89));
  CHECK_FALSE(cuda.runs_on({100, "a"}, 103));
  CHECK_FALSE(cuda.runs_on({90, "a", "8.0"}, 100));
  CHECK(cuda.runs_on({100, "f"}, 103));
  CHECK_FALSE(cuda.runs_on({100, "f", "8.8"}, 120));
  CHECK_FALSE(cuda.runs_on({80}, 87, "13.0"));
  CHECK(cuda.runs_on({80}, 87, "13.2"));
  CHECK_FALSE(cuda.runs_on({87}, 89));
  CHECK(cuda.runs_on({101}, 110));
}

TEST_CASE("drivers run any minor version of their CUDA") {
  const catalog::CudaKnowledge& cuda = built_in_catalog().cuda;
  CHECK(cuda.driver_runs("535.54.03", "12.8") == true);
  CHECK(cuda.driver_runs("525", "12.8") == true);
  CHECK(cuda.driver_runs("525.50.1", "12.0") == false);
  CHECK(cuda.driver_runs("575.57.08", "13.0") == false);
  CHECK_FALSE(cuda.driver_runs("700.1", "14.0").has_value());
}

TEST_CASE("every cause has a title, an explanation and a fix") {
  for (const auto& entry : built_in_catalog().cause) {
    CAPTURE(entry.first);
    CHECK_FALSE(entry.second.title.empty());
    CHECK(entry.second.explanation.ends_with('.') != entry.second.explanation.ends_with('"'));
    CHECK_FALSE(entry.second.fix.empty());
  }
}

TEST_CASE("a fix is offered only when it can be filled in, and its values stay single words") {
  const catalog::Cause cause{.fix = {{"Go to {place}.", "cd {place} ${HOME}"},
                                     {"Use {other}."},
                                     {.text = "Else.", .unless = fix::place}}};
  const auto fixes = cause.fixes_for({{fix::place, {"a b; rm {other}"}}});
  REQUIRE(fixes.size() == 1);
  CHECK(fixes[0].command == "cd 'a b; rm {other}' ${HOME}");
}

}  // namespace gpuready
