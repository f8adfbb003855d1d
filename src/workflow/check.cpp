#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "probe/image.h"
#include "util/ranges.h"
#include "workflow/checked_jobs.h"
#include "workflow/commands.h"
#include "workflow/import_confirmation.h"

namespace gpuready::workflow {
namespace {

Result<void> reject_conflicting_options(const CheckOptions& options) {
  const MachineOptions& machine = options.machine;
  if (options.snapshot_file && (machine.python || !machine.code_paths.empty() || machine.root)) {
    return fail(
        "--snapshot holds its own machine and environment, so it cannot be used with --python, --root or a "
        "path");
  }
  if (machine.search.named) {
    return fail("--dir cannot be used with --snapshot or --image, which hold their own environment");
  }
  if (options.image && (options.snapshot_file || machine.root)) {
    return fail("--image cannot be used with --snapshot or --root");
  }
  return {};
}

Result<snapshot::Snapshot> snapshot_of_image(const std::string& image, const probe::ProbeRequest& request) {
  // Without --python, the copy in the container would read the host's active environment or ./.venv.
  Strings arguments{"snapshot",         "--no-cache",
                    "--python",         request.python.value_or("python3"),
                    "--driver-timeout", fmt::format("{:.0f}", request.driver_deadline.count())};
  append(arguments, request.projects);
  return probe::run_in_image(image, arguments, request.projects)
      .and_then([](std::string_view output) {
        // The image's start-up scripts may print text before the JSON.
        const std::size_t start = output.starts_with('{') ? 0 : output.find("\n{\n");
        return snapshot::read_snapshot(start == std::string_view::npos ? output : output.substr(start));
      })
      .map_error(
          [&](const Error& error) { return Error{tr("--image {path}: {reason}", image, error.message)}; });
}

Result<snapshot::Snapshot> probe_and_import(const probe::ProbeRequest& request, const CheckOptions& options,
                                            const catalog::Catalog& catalog) {
  snapshot::Snapshot facts = TRY(probe::take_snapshot(request, catalog));
  if (options.imports && facts.environment) {
    TRY(RealImporter::create(catalog, options.import_timeout_seconds))
        .run(*facts.environment, [](const std::string& /*name*/) { return true; });
  }
  return facts;
}

// `--gpu H100` does not say how many there are.
jobs::JobCheck::GpuCount gpu_count_in(const snapshot::TargetFlags& flags) {
  const bool is_known = all(flags.gpus, [](const std::string& gpu) { return contains(gpu, ":"); });
  return is_known ? jobs::JobCheck::GpuCount::known : jobs::JobCheck::GpuCount::unknown;
}

// `job_check` is null if there is nothing to judge beside the snapshot.
Result<report::Report> check_snapshot(const snapshot::Snapshot& snapshot, const CheckedProject& project,
                                      const jobs::JobCheck* job_check, const CheckOptions& options,
                                      const catalog::Catalog& catalog) {
  const auto saved = options.machine.names_gpus() ? std::nullopt : project.saved_target(snapshot, catalog);
  const snapshot::Target target = TRY(choose_project_target(options.machine, snapshot, project, catalog));
  report::Report report = checks::run_checks(
      {snapshot, target, catalog, options.verbose ? checks::Detail::verbose : checks::Detail::normal});
  std::vector<report::Row>& rows = report.sections.front().rows;
  append(rows, project.summary_rows());
  if (saved) {
    rows.push_back(
        {tr("Target"), tr("This machine has no GPU, so the target that `gpuready setup` saved was used.")});
    // The saved target must not hide why there is no GPU, as in a job that was granted none.
    for (const report::Finding& finding : check_local_driver(snapshot, catalog).findings) {
      if (finding.severity != report::Severity::note) {
        std::erase_if(report.skipped, [&](const report::Skipped& each) { return each.id == finding.id; });
        report.add(finding);
      }
    }
  }
  if (job_check != nullptr) {
    report.merge(job_check->judge(target, gpu_count_in(saved.value_or(options.machine.target))));
  }
  return report;
}

// Scripts may differ in their variables and environments, so each kind gets its own look at the machine.
Result<report::Report> check_jobs(const jobs::JobCheck& job_check, const CheckOptions& options,
                                  const catalog::Catalog& catalog) {
  const auto take = [&](const probe::ProbeRequest& request) {
    return probe_and_import(request, options, catalog);
  };
  std::optional<report::Report> whole;
  for (const jobs::JobEnvironment& environment : distinct_environments(job_check, catalog)) {
    const JobSnapshot seen = TRY(take_job_snapshot(options.machine, environment, take));
    report::Report report =
        TRY(check_snapshot(seen.snapshot, seen.project, whole ? nullptr : &job_check, options, catalog));
    relate_to_script(report, seen.snapshot, environment, options.machine);
    if (!whole) {
      whole = std::move(report);
      continue;
    }
    for (report::Finding& finding : report.findings) {
      if (!any(whole->findings, [&](const report::Finding& known) {
            return known.id == finding.id && known.subject == finding.subject &&
                   known.location == finding.location;
          })) {
        whole->add(std::move(finding));
      }
    }
    for (const report::Skipped& skipped : report.skipped) {
      whole->skip({skipped.id}, skipped.reason);
    }
  }
  return std::move(*whole);
}

Result<report::Report> check_saved_machine(const jobs::JobCheck* job_check, const CheckOptions& options,
                                           const catalog::Catalog& catalog) {
  TRY(reject_conflicting_options(options));
  probe::ProbeRequest request = TRY(make_probe_request(options.machine));
  for (const jobs::JobEnvironment& environment :
       job_check != nullptr ? job_check->environments() : std::vector<jobs::JobEnvironment>()) {
    append(request.projects, environment.python_scripts);
  }
  const snapshot::Snapshot facts =
      TRY(options.image ? snapshot_of_image(*options.image, request) : load_snapshot(*options.snapshot_file));
  report::Report report = TRY(check_snapshot(facts, {}, job_check, options, catalog));
  if (job_check != nullptr) {
    report.skip({cause::nccl_setting_ignored, cause::nccl_env_conflict},
                tr("a script's variables are not applied to a snapshot or an image"));
  }
  return report;
}

}  // namespace

Result<report::Report> run_check(CheckOptions options, const catalog::Catalog& catalog) {
  if (options.imports && (options.snapshot_file || options.image)) {
    return fail("--import runs this machine's Python, so it cannot be used with --snapshot or --image");
  }
  if (options.import_timeout_seconds && !options.imports) {
    return fail("--import-timeout needs --import");
  }
  std::optional<jobs::JobCheck> job_check;
  if (const Strings files = take_job_files(options.machine.code_paths); !files.empty()) {
    job_check = TRY(read_job_files(files, catalog));
  }
  if (options.snapshot_file || options.image) {
    return check_saved_machine(job_check ? &*job_check : nullptr, options, catalog);
  }
  if (job_check) {
    return check_jobs(*job_check, options, catalog);
  }
  const ProjectProbe found = TRY(make_project_probe(options.machine));
  const snapshot::Snapshot facts = TRY(probe_and_import(found.request, options, catalog));
  return check_snapshot(facts, found.project, nullptr, options, catalog);
}

}  // namespace gpuready::workflow
