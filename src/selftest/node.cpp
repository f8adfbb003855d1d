#include "selftest/node.h"

#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "selftest/wire.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

// What a stage would have found, had it run.
std::vector<report::CauseId> causes_of(TestStage stage) {
  switch (stage) {
    case TestStage::gpus:
      return {cause::gpu_hardware_fault, cause::gpu_slow};
    case TestStage::peers:
      return {cause::p2p_broken};
    case TestStage::nccl:
      return {cause::nccl_failed};
    case TestStage::python:
      break;
  }
  return {cause::python_test_failed};
}

// A fault in what was not asked about must not fail the test.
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

NodeTest::NodeTest(const TestInput& input)
    : m_input(input), m_results{checks_for_stages(input)}, m_inventory(find_gpus(input, m_results)) {}

bool NodeTest::runs(TestStage stage) {
  const bool wanted = m_input.options.stages.contains(stage);
  if (!wanted || m_inventory.devices.empty()) {
    m_results.report.skip(causes_of(stage),
                          wanted ? "there is no working GPU to run on" : "these stages were left out");
    return false;
  }
  return os::interruption() == 0;
}

void NodeTest::run() {
  std::vector<Device>& devices = m_inventory.devices;
  if (runs(TestStage::gpus)) {
    const std::size_t tested = devices.size();
    devices = test_gpus(m_input, devices, m_results);
    if (devices.size() < tested && !devices.empty()) {
      m_results.report.skip({cause::p2p_broken, cause::nccl_failed},
                            "a GPU that failed by itself was left out of the later stages");
    }
  }
  if (runs(TestStage::peers)) {
    test_pairs(m_input, devices, m_results);
  }
  if (runs(TestStage::nccl)) {
    const std::vector<Device> roomy =
        nccl_group(roomy_devices(m_input, devices, cause::nccl_failed, m_results.report), m_results.report);
    m_nccl = roomy.empty() ? NcclVerdict() : test_nccl(m_input, roomy, m_results);
    m_nccl_devices = m_nccl.state == NcclVerdict::State::works ? whole_gpus(roomy) : std::vector<Device>();
  }
  if (runs(TestStage::python)) {
    test_python(m_input, m_inventory, m_nccl, m_results);
  }
  if (m_results.measurements.empty() && m_results.report.count(report::Severity::error) == 0) {
    m_results.report.add({cause::nothing_tested, report::Severity::error, "test",
                          "None of the chosen stages could run here."});
  }
}

report::Report finished_report(Results results) {
  const bool slow =
      any(results.measurements, [](const Measurement& each) { return each.status == Status::fail; });
  results.report.success = slow ? "Every result is right, but not every speed."
                                : "Passed: everything that ran gave the right result.";
  results.report.attachments["measurements"] = to_wire(results.measurements);
  return std::move(results.report);
}

}  // namespace gpuready::selftest
