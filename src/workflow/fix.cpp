#include "checks/checks.h"
#include "repair/workflow.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "workflow/commands.h"
#include "workflow/import_confirmation.h"

namespace gpuready::workflow {

Result<report::Report> run_fix(const FixOptions& options, const catalog::Catalog& catalog) {
  if (options.machine.root) {
    return fail("--root names another machine's files, which cannot be repaired from here");
  }
  const ProjectProbe found = TRY(make_project_probe(options.machine));
  repair::RepairRequest request{found.request, options.machine.search, options.torch_index,
                                options.is_dry_run};
  // Saved variables change PATH, and must not change which Python this is about.
  request.probe.python =
      TRY(probe::requested_python(request.probe).map_error([&](const Error& error) {
        return options.machine.python ? Error{tr("--python {reason}", error.message)} : error;
      })).interpreter;
  // A repair should not break the project's own code either.
  if (const std::string& folder = found.project.folder();
      request.probe.projects.empty() && !folder.empty() && is_under(*request.probe.python, folder)) {
    request.probe.projects = {folder};
  }
  request.confirm = options.confirm;
  os::defer_interruptions();
  if (options.undoes) {
    return repair::run_undo(request, catalog);
  }

  RealImporter importer = TRY(RealImporter::create(catalog, options.import_timeout_seconds));
  probe::ProbeRequest probe = request.probe;
  bool is_first = true;
  request.examine = [&](const repair::ImportScope& scope) -> Result<repair::Diagnosis> {
    repair::Diagnosis diagnosis{TRY(probe::take_snapshot(probe, catalog))};
    snapshot::Environment& environment = diagnosis.snapshot.environment.value();
    // The later states last only moments, and the unfinished repair in them is this one.
    probe.uses_cache = false;
    environment.has_unfinished_repair &= is_first;
    is_first = false;
    importer.run(environment,
                 [&](const std::string& name) { return scope.is_all || has(scope.packages, name); });
    if (os::interruption() != 0) {
      return fail("interrupted");
    }
    diagnosis.target =
        TRY(choose_project_target(options.machine, diagnosis.snapshot, found.project, catalog));
    diagnosis.report = checks::run_checks({diagnosis.snapshot, diagnosis.target, catalog});
    diagnosis.report.ignore(options.ignored);
    diagnosis.faults = repair::faults_in(diagnosis.report, environment, catalog);
    return diagnosis;
  };
  return repair::run_repair(request, catalog);
}

}  // namespace gpuready::workflow
