#include "selftest/node.h"

#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "formats/json_codec.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

// Runs only the relevant checks, so that a fault outside the chosen stages does not fail the test.
Report checks_for_stages(const TestInput& input) {
  const snapshot::Target target = snapshot::target_of(input.snapshot, input.catalog);
  const checks::CheckInput checked{input.snapshot, target, input.catalog};
  if (input.options.stages.contains(TestStage::python)) {
    Report report = checks::run_checks(checked);
    report.sections = {checks::summarize(checked, checks::LastSummaryRow::torch)};
    return report;
  }
  std::vector topics{checks::Topic::driver, checks::Topic::gpus, checks::Topic::pcie};
  if (input.options.stages.contains(TestStage::nccl)) {
    append(topics, {checks::Topic::limits, checks::Topic::nccl});
  }
  Report report = checks::run_topics(checked, topics);
  report.sections = {checks::summarize(checked, checks::LastSummaryRow::python)};
  return report;
}

}  // namespace

NodeTest::NodeTest(const TestInput& test_input)
    : input(test_input), results{checks_for_stages(input)}, inventory(find_gpus(input, results.report)) {}

void NodeTest::run() {
  std::vector<Device>& devices = inventory.devices;
  Report& report = results.report;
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
  if (results.measurements.empty() && report.count(Severity::error) == 0) {
    report.add(
        {cause::nothing_tested, Severity::error, "test", tr("None of the chosen stages could run here.")});
  }
}

Report finished_report(TestResults results) {
  const bool slow = any(results.measurements,
                        [](const Measurement& each) { return each.status == MeasurementStatus::fail; });
  results.report.success = slow ? tr("Every result is right, but not every speed.")
                                : tr("Passed: everything that ran gave the right result.");
  results.report.attachments["measurements"] = formats::json_line(results.measurements);
  return std::move(results.report);
}

}  // namespace gpuready::selftest
