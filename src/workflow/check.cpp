#include "checks/checks.h"
#include "probe/image.h"
#include "util/ranges.h"
#include "workflow/commands.h"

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

Result<report::Report> check_snapshot(const snapshot::Snapshot& snapshot, const CheckedProject& project,
                                      const CheckOptions& options, const catalog::Catalog& catalog) {
  const auto saved = options.machine.names_gpus() ? std::nullopt : project.saved_target(snapshot, catalog);
  Result<snapshot::Target> target;
  if (saved) {
    target = snapshot::apply_flags(snapshot::target_of(snapshot, catalog), *saved, catalog);
    if (!target) {
      return fail("in the target that is saved in {folder}: {reason}", project.folder(),
                  target.error().message);
    }
    target = snapshot::apply_flags(*target, options.machine.target, catalog);
  } else {
    target = choose_target(options.machine, snapshot, catalog);
  }
  if (!target) {
    return fail(target.error());
  }
  report::Report report = checks::run_checks(
      {snapshot, *target, catalog, options.verbose ? checks::Detail::verbose : checks::Detail::normal});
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
  return report;
}

}  // namespace

Result<report::Report> run_check(const CheckOptions& options, const catalog::Catalog& catalog) {
  if (options.snapshot_file || options.image) {
    return reject_conflicting_options(options)
        .and_then([&] { return make_probe_request(options.machine); })
        .and_then([&](const probe::ProbeRequest& request) {
          return options.image ? snapshot_of_image(*options.image, request)
                               : load_snapshot(*options.snapshot_file);
        })
        .and_then(
            [&](const snapshot::Snapshot& facts) { return check_snapshot(facts, {}, options, catalog); });
  }
  return make_project_probe(options.machine).and_then([&](const ProjectProbe& found) {
    return probe::take_snapshot(found.request, catalog).and_then([&](const snapshot::Snapshot& facts) {
      return check_snapshot(facts, found.project, options, catalog);
    });
  });
}

}  // namespace gpuready::workflow
