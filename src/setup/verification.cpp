#include "setup/verification.h"

#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "os/terminal.h"
#include "os/variables.h"
#include "selftest/selftest.h"
#include "setup/import_check.h"
#include "setup/saved_environment.h"
#include "snapshot/gpus.h"
#include "util/message.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

void verify_torch(const plan::Stack& stack, const snapshot::Environment& environment,
                  report::Report& report) {
  const auto& torch = environment.torch;
  if (torch && plan::public_version(torch->version) == stack.version &&
      formats::major_minor(torch->cuda.value_or("")) == stack.build->cuda) {
    return;
  }
  Strings evidence{tr("planned: {version} for CUDA {cuda}", stack.version, stack.build->cuda)};
  if (!torch) {
    evidence.push_back(tr("installed: no torch"));
  } else if (!torch->cuda) {
    evidence.push_back(tr("installed: {version} without CUDA", torch->version));
  } else {
    evidence.push_back(tr("installed: {version} for CUDA {cuda}", torch->version, *torch->cuda));
  }
  report.add({cause::install_failed, report::Severity::error, "torch",
              tr("The installed torch is not the planned one."), evidence,
              report::FixValues{{fix::other_build, {}}}});
}

}  // namespace

Result<void> verify_installation(const SetupInputs& inputs, Resolution& resolution,
                                 const probe::ProbeRequest& probe, const std::string& activation_command,
                                 report::Report& report) {
  const catalog::Catalog& catalog = resolution.problem->catalog;
  os::print_to_stderr(tr("Checking the environment"));
  os::change_variables({{"VIRTUAL_ENV", std::nullopt}});
  probe::ProbeRequest request = probe;
  request.extent = probe::ProbeRequest::Extent::machine_and_environment;
  request.python = inputs.environment;
  const auto saved = TRY(read_saved_environment(inputs.project.folder, {inputs.project.folder, {"setup"}}));
  if (saved) {
    os::change_variables(saved->variables());
  }
  const auto snapshot = TRY(probe::take_snapshot(request, catalog));
  const snapshot::Environment& environment = *snapshot.environment;
  for (plan::PlannedPackage& planned : resolution.plan.packages) {
    if (const snapshot::Package* installed = environment.package(planned.name)) {
      planned.version = installed->version;
    }
  }
  verify_torch(resolution.stack, environment, report);
  snapshot::Target target = inputs.request.target;
  if (resolution.stack.toolkit.kind == plan::ToolkitKind::python_packages) {
    target.toolkit.reset();
  }
  report::Report checked = checks::run_checks({snapshot, target, catalog});
  report::Section installed{tr("Installed"), std::exchange(checked.sections, {}).front().rows};
  // The plan has already said that there is no GPU here, or no toolkit.
  std::erase_if(checked.findings, [&](const report::Finding& finding) {
    return (finding.id == cause::gpu_not_visible && finding.severity == report::Severity::note) ||
           (finding.id == cause::cuda_toolkit_missing && report.has_finding(finding.id));
  });
  report.merge(std::move(checked));
  if (const Strings imported = check_imports(inputs, resolution, snapshot, report); !imported.empty()) {
    installed.rows.push_back({tr("Imported"), format_list(imported, 12)});
  }
  installed.rows.push_back({tr("To use it"), activation_command});
  report.sections.push_back(std::move(installed));
  const bool has_gpu = any(snapshot::visible_gpus(snapshot, catalog).gpus, [&](const snapshot::Gpu& gpu) {
    return any(target.gpus,
               [&](const snapshot::TargetGpu& wanted) { return wanted.capability == gpu.capability; });
  });
  if (!has_gpu || !snapshot::driver_is_reachable(snapshot.machine) || !probe.files.is_live()) {
    report.skip(
        {cause::python_test_failed},
        tr("the target's GPU is not here, so nothing was run on it; `gpuready test` does that there"));
    return {};
  }
  if (report.count(report::Severity::error) > 0 || os::interruption() != 0) {
    return {};
  }
  return selftest::test_python_stack(snapshot, catalog, report);
}

}  // namespace gpuready::setup
