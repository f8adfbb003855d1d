#include "selftest/selftest.h"

#include "catalog/cause_ids.h"
#include "catalog/topics.h"
#include "probe/machine/probes.h"
#include "probe/python/interpreter.h"
#include "selftest/cluster/job.h"
#include "selftest/node.h"
#include "snapshot/gpus.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

struct SelftestTopic {
  selftest::Knowledge selftest;
  GPUREADY_FIELDS(selftest)
};

Result<selftest::Knowledge> read_test_knowledge(const catalog::Catalog& catalog) {
  auto topic = catalog::read_topic<SelftestTopic>(catalog, "selftest");
  if (!topic) {
    return fail(topic.error());
  }
  const selftest::Knowledge& known = topic->selftest;
  if (known.size.with_fields([](auto... sizes) { return std::min({sizes...}); }) < 1) {
    return fail("GPUREADY_DATA: each entry of selftest.size should be at least 1");
  }
  std::vector<report::CauseId> causes =
      mapped(known.remedy, [](const auto& entry) { return entry.second.cause; });
  append(causes, mapped(known.cuda_error, [](const auto& entry) { return entry.second.cause; }));
  if (const auto* unknown =
          first(causes, [&](const report::CauseId& id) { return !catalog.cause.contains(id); })) {
    return fail("GPUREADY_DATA: selftest names the cause '{}', and there is no such cause", unknown->text());
  }
  return known;
}

selftest::TestInput test_input(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog,
                               const selftest::Knowledge& known, const TestOptions& options) {
  return {snapshot,
          catalog,
          known,
          options,
          {options.patience.value_or(os::Seconds(known.deadline.loading)), [] { return true; },
           os::print_progress}};
}

// Whether torch would take that NCCL or its own shows only in its libraries.
bool nccl_may_be_shadowed() {
  return any(os::path_variable("LD_LIBRARY_PATH"), [](const std::string& folder) {
    return !os::glob_paths(join_path(folder, "libnccl.so*")).empty();
  });
}

}  // namespace

Result<snapshot::Snapshot> snapshot_for_tests(const TestOptions& options, const catalog::Catalog& catalog) {
  probe::ProbeRequest request = options.probe;
  const auto python = probe::requested_python(request);
  if (!python || options.stages.contains(TestStage::python) ||
      (options.stages.contains(TestStage::nccl) && nccl_may_be_shadowed())) {
    return probe::take_snapshot(request, catalog);
  }
  request.extent = probe::ProbeRequest::Extent::machine;
  return probe::take_snapshot(request, catalog).map([&](snapshot::Snapshot snapshot) {
    snapshot.environment = snapshot::Environment{*python};
    snapshot.machine.toolchain = probe::probe_toolchain(request.files, &*python);
    probe::add_nccl_library(snapshot, request.files);
    return snapshot;
  });
}

Result<int> run_tests(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog,
                      const TestOptions& options, const ReportPrinter& print) {
  const auto known = read_test_knowledge(catalog);
  if (!known) {
    return fail(known.error());
  }
  const auto launch = options.alone ? selftest::Launch() : selftest::find_launch(*known, options.rendezvous);
  if (!launch) {
    return fail(launch.error());
  }
  const selftest::TestInput input = test_input(snapshot, catalog, *known, options);
  if (launch->size > 1) {
    return selftest::test_job(input, *launch, print);
  }
  selftest::NodeTest node(input);
  node.run();
  return os::interruption() != 0 ? 128 + os::interruption() : print(finished_report(node.results()));
}

Result<void> test_python_stack(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog,
                               report::Report& report) {
  if (!snapshot::driver_is_reachable(snapshot.machine) ||
      snapshot::visible_gpus(snapshot, catalog).gpus.empty()) {
    report.skip({cause::python_test_failed},
                "there is no GPU here; `gpuready test` runs the environment on one");
    return {};
  }
  return read_test_knowledge(catalog).map([&](const selftest::Knowledge& known) {
    const TestOptions options{.stages = {TestStage::python}};
    const selftest::TestInput input = test_input(snapshot, catalog, known, options);
    selftest::Results results{report};
    const selftest::Inventory inventory = find_gpus(input, results);
    if (inventory.devices.empty()) {
      results.report.skip({cause::python_test_failed}, "there is no working GPU to run on");
    } else {
      test_python(input, inventory, {}, results);
    }
    const std::string success = report.success;
    report = finished_report(std::move(results));
    report.success = success;
  });
}

}  // namespace gpuready::selftest
