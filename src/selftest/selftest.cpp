#include "selftest/selftest.h"

#include "catalog/cause_ids.h"
#include "catalog/topics.h"
#include "os/file_writing.h"
#include "os/terminal.h"
#include "os/variables.h"
#include "probe/machine/probes.h"
#include "selftest/cluster/cluster_test.h"
#include "selftest/node.h"
#include "snapshot/gpus.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::selftest {
namespace {

struct SelftestTopic {
  Knowledge selftest;
  GPUREADY_FIELDS(selftest)
};

Result<Knowledge> read_test_data(const catalog::Catalog& catalog) {
  const Knowledge data = TRY(catalog::read_topic<SelftestTopic>(catalog, "selftest")).selftest;
  if (data.size.with_fields([](auto... sizes) { return std::min({sizes...}); }) < 1) {
    return fail("GPUREADY_DATA: each entry of selftest.size should be at least 1");
  }
  std::vector<report::CauseId> causes =
      mapped(data.remedy, [](const auto& entry) { return entry.second.cause; });
  append(causes, mapped(data.cuda_error, [](const auto& entry) { return entry.second.cause; }));
  if (const auto* unknown =
          first(causes, [&](const report::CauseId& id) { return !catalog.cause.contains(id); })) {
    return fail("GPUREADY_DATA: selftest names the cause '{id}', and there is no such cause",
                unknown->text());
  }
  return data;
}

// Only torch's libraries show whether it would load such an NCCL in place of its own.
bool nccl_may_be_shadowed() {
  return any(os::path_variable("LD_LIBRARY_PATH"), [](const std::string& folder) {
    return !os::glob_paths(join_path(folder, "libnccl.so*")).empty();
  });
}

// Reads the packages only if a chosen stage depends on them, because that takes seconds on a cold disk.
Result<snapshot::Snapshot> snapshot_for_tests(const TestOptions& options, const catalog::Catalog& catalog) {
  probe::ProbeRequest request = options.probe;
  const auto python = probe::requested_python(request);
  if (!python || options.stages.contains(TestStage::python) ||
      (options.stages.contains(TestStage::nccl) && nccl_may_be_shadowed())) {
    return probe::take_snapshot(request, catalog);
  }
  request.extent = probe::ProbeRequest::Extent::machine;
  snapshot::Snapshot snapshot = TRY(probe::take_snapshot(request, catalog));
  snapshot.environment = snapshot::Environment{*python};
  snapshot.machine.toolchain = probe::probe_toolchain(request.files, &*python);
  probe::add_nccl_library(snapshot, request.files);
  return snapshot;
}

Result<int> test_all_nodes(const TestInput& input, const ReportPrinter& print) {
  if (!input.options.alone) {
    const LaunchInfo launch = TRY(find_launch(input.data, input.options.rendezvous));
    if (launch.size > 1) {
      return test_cluster(input, launch, print);
    }
  }
  NodeTest node(input);
  node.run();
  return os::interruption() != 0 ? interrupted_status() : print(finished_report(node.results));
}

}  // namespace

Result<int> run_tests(const TestOptions& options, const catalog::Catalog& catalog,
                      const ReportPrinter& print) {
  if (options.log_folder) {
    if (const auto made = os::make_folders(*options.log_folder); !made) {
      return fail("--logs {folder}: {reason}", *options.log_folder, made.error().message);
    }
  }
  const snapshot::Snapshot snapshot = TRY(snapshot_for_tests(options, catalog));
  os::defer_interruptions();
  const Knowledge data = TRY(read_test_data(catalog));
  const int status = TRY(test_all_nodes({snapshot, catalog, data, options}, print));
  if (status > 128) {
    os::print_to_stderr(tr("Interrupted."));
  }
  return status;
}

Result<void> test_python_stack(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog,
                               Report& report) {
  if (!snapshot::driver_is_reachable(snapshot.machine) ||
      snapshot::visible_gpus(snapshot, catalog).gpus.empty()) {
    report.skip({cause::python_test_failed},
                tr("there is no GPU here; `gpuready test` runs the environment on one"));
    return {};
  }
  const Knowledge data = TRY(read_test_data(catalog));
  const TestOptions options{.stages = {TestStage::python}};
  const TestInput input{snapshot, catalog, data, options};
  TestResults results{report};
  const Inventory inventory = find_gpus(input, results.report);
  if (inventory.devices.empty()) {
    results.report.skip({cause::python_test_failed}, tr("there is no working GPU to run on"));
  } else {
    test_python(input, inventory, {}, results);
  }
  const std::string success = report.success;
  report = finished_report(std::move(results));
  report.success = success;
  return {};
}

}  // namespace gpuready::selftest
