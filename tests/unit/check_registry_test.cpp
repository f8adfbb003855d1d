#include <stdexcept>

#include "healthy_machine.h"

namespace gpuready {

TEST_CASE_FIXTURE(HealthyMachine, "no check finds or skips anything on a healthy machine") {
  for (const auto& entry : checks::all_checks()) {
    CHECK_MESSAGE(outcome(entry.first).empty(), entry.first, ": ", outcome(entry.first));
  }
}

TEST_CASE_FIXTURE(HealthyMachine, "each declared cause is either judged or skipped") {
  SUBCASE("for an empty snapshot") {
    facts = {};
  }
  SUBCASE("for a named target") {
    flags = {.gpus = {"A100"}, .driver = "570"};
  }
  const snapshot::Target judged_for = target();
  const checks::CheckInput input{facts, judged_for, built_in_catalog()};
  const report::Report whole = checks::run_checks(input);
  CHECK_FALSE(whole.skipped.empty());
  for (const auto& entry : checks::all_checks()) {
    checks::Check spy = entry.second;
    spy.run = [](const checks::CheckInput&, report::Report& report) { report.success = "ran"; };
    report::Report spied;
    checks::run_check(spy, input, spied);
    for (const report::CauseId& id : spy.causes) {
      const bool is_skipped = any(whole.skipped, [&](const report::Skipped& each) { return each.id == id; });
      CHECK_MESSAGE((spied.success == "ran" || is_skipped), entry.first, ": ", id.text());
    }
  }
}

TEST_CASE_FIXTURE(HealthyMachine, "a missing fact is one reason, whatever else depends on it") {
  facts.environment.reset();
  flags = {.gpus = {"A100"}, .driver = "570"};
  CHECK(checks::run_checks({facts, target(), built_in_catalog()}).skipped_by_reason().size() == 2);
}

TEST_CASE_FIXTURE(HealthyMachine, "the driver's findings come before the environment's") {
  environment.torch->cuda.reset();
  machine.driver.libcuda->version = "570.195.03";
  const report::Report report = checks::run_checks({facts, target(), built_in_catalog()});
  CHECK(mapped(report.findings, [](const report::Finding& finding) { return finding.id.text(); }) ==
        Strings{"driver-library-mismatch", "torch-cpu-build"});
}

TEST_CASE_FIXTURE(HealthyMachine, "a check can neither report nor skip a cause that it does not declare") {
  checks::Check check{.causes = {cause::shm_too_small}};
  SUBCASE("report") {
    check.run = [](const checks::CheckInput&, report::Report& report) { report.add({cause::disk_full}); };
  }
  SUBCASE("skip") {
    check.run = [](const checks::CheckInput&, report::Report& report) {
      report.skip({cause::disk_full}, "");
    };
  }
  report::Report report;
  CHECK_THROWS_AS(checks::run_check(check, {facts, target(), built_in_catalog()}, report), std::logic_error);
}

}  // namespace gpuready
