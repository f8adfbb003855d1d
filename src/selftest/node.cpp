#include "selftest/node.h"

#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "selftest/wire.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

// Runs only the relevant checks, so that a fault outside the chosen stages does not fail the test.
report::Report checks_for_stages(const TestInput& input) {
  const snapshot::Target target = snapshot::target_of(input.snapshot, input.catalog);
  const checks::CheckInput checked{input.snapshot, target, input.catalog};
  report::Report report;
  if (input.options.stages.contains(TestStage::python)) {
    report = checks::run_checks(checked);
  } else {
    for (const auto check : {checks::check_driver, checks::check_gpu_health, checks::check_pcie}) {
      check(checked, report);
    }
    for (const auto check : {checks::check_limits, checks::check_nccl_network, checks::check_nccl_settings}) {
      if (input.options.stages.contains(TestStage::nccl)) {
        check(checked, report);
      }
    }
  }
  report.sections = {checks::summarize(checked)};
  std::erase_if(report.sections.front().rows, [&](const report::Row& row) {
    return row.label == "Read" || (row.label == "torch" && !input.options.stages.contains(TestStage::python));
  });
  return report;
}

}  // namespace

NodeTest::NodeTest(const TestInput& test_input)
    : input(test_input), results{checks_for_stages(input)}, inventory(find_gpus(input, results.report)) {}

void NodeTest::run() {
  std::vector<Device>& devices = inventory.devices;
  report::Report& report = results.report;
  // If the stage cannot run, the `causes` that it would have found are listed as not checked.
  const auto should_run = [&](TestStage stage, const std::vector<report::CauseId>& causes) {
    if (!input.options.stages.contains(stage)) {
      report.skip(causes, tr("these stages were left out"));
      return false;
    }
    if (devices.empty()) {
      report.skip(causes, tr("there is no working GPU to run on"));
      return false;
    }
    return os::interruption() == 0;
  };
  if (should_run(TestStage::gpus, {cause::gpu_hardware_fault, cause::gpu_slow})) {
    const std::size_t tested = devices.size();
    devices = test_gpus(input, devices, results);
    if (devices.size() < tested && !devices.empty()) {
      report.skip({cause::p2p_broken, cause::nccl_failed},
                  tr("a GPU that failed by itself was left out of the later stages"));
    }
  }
  if (should_run(TestStage::peers, {cause::p2p_broken})) {
    test_pairs(input, devices, results);
  }
  if (should_run(TestStage::nccl, {cause::nccl_failed})) {
    nccl = test_nccl(input, devices, results);
  }
  if (should_run(TestStage::python, {cause::python_test_failed})) {
    test_python(input, inventory, nccl, results);
  }
  if (results.measurements.empty() && report.count(report::Severity::error) == 0) {
    report.add({cause::nothing_tested, report::Severity::error, "test",
                tr("None of the chosen stages could run here.")});
  }
}

report::Report finished_report(TestResults results) {
  const bool slow = any(results.measurements,
                        [](const Measurement& each) { return each.status == MeasurementStatus::fail; });
  results.report.success = slow ? tr("Every result is right, but not every speed.")
                                : tr("Passed: everything that ran gave the right result.");
  results.report.attachments["measurements"] = to_wire(results.measurements);
  return std::move(results.report);
}

}  // namespace gpuready::selftest
