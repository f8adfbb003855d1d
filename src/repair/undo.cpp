#include "plan/problem.h"
#include "probe/python/site_contents.h"
#include "repair/admission.h"
#include "repair/package_files.h"
#include "repair/repair_report.h"
#include "repair/workflow.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

// The record holds only the files that the repair replaced. Over another release, they would mix with it.
Result<void> require_as_repaired(const PastRepair& repair, const snapshot::Python& python,
                                 const std::vector<snapshot::Package>& packages) {
  for (const Change& change : repair.changes) {
    const snapshot::Package* package = find_by_name(packages, change.name);
    const auto release = [](const std::string& version) {
      return formats::Version::parse(plan::public_version(version));
    };
    if (package != nullptr && is_under(package->folder, python.prefix) &&
        (!change.to || package->editable || release(package->version) != release(*change.to))) {
      return fail(
          "{package} {version} was installed after the repair, and undoing would mix two releases' files; "
          "uninstall it, and run this command again",
          change.name, package->version);
    }
  }
  return {};
}

// A row for each package that came after the repair, and needs what the undo takes away.
std::vector<report::Row> describe_later_needs(const Changes& changes, const snapshot::Python& python,
                                              const std::vector<snapshot::Package>& packages,
                                              const UndoRecord& record) {
  std::vector<report::Row> rows;
  for (const snapshot::Package& package : packages) {
    for (const formats::Requirement& line : requirements_of(package, python)) {
      const Change* change = find_mapped(changes, line.name);
      if (change != nullptr && !(change->to && line.accepts(*change->to)) &&
          !changes.contains(package.name) &&
          record.is_after_last_repair(metadata_folder_in(package.folder, package.name))) {
        rows.push_back(
            {package.name, tr("It was installed later and needs {requirement}, so it may stop working.",
                              line.unconditional())});
      }
    }
  }
  return rows;
}

Changes reversed(const std::vector<Change>& changes) {
  Changes result;
  for (const Change& change : changes) {
    result[change.name] = {.name = change.name,
                           .from = change.to,
                           .to = change.from,
                           .source = change.source,
                           .download_bytes = 0};
  }
  return result;
}

report::Section describe_undo(const std::string& time, const Changes& changes) {
  report::Section section{tr("Undo of the repair of {time}", time)};
  for (const auto& [name, change] : changes) {
    section.rows.push_back({name, change.to ? tr("Back to the files of {version}.", *change.to)
                                            : tr("Remove {version}.", change.from.value_or(""))});
  }
  return section;
}

}  // namespace

Result<report::Report> run_undo(const RepairRequest& request, const catalog::Catalog& catalog) {
  const snapshot::Python python = TRY(probe::requested_python(request.probe));
  UndoRecord record(python.prefix);
  TRY(record.lock());
  report::Report report;
  RepairSummary summary{.applied = !request.is_dry_run};
  if (record.has_unfinished()) {
    TRY(request.is_dry_run ? Result<void>() : record.roll_back());
    report.success = request.is_dry_run
                         ? tr("A repair was interrupted, and would be taken back. Nothing was changed.")
                         : tr("The interrupted repair is taken back.");
  } else if (const std::optional<PastRepair> repair = TRY(record.last_repair())) {
    snapshot::Python searched = python;
    const auto packages = probe::read_site(searched, catalog.libraries).packages;
    TRY(require_as_repaired(*repair, python, packages));
    const Changes changes = reversed(repair->changes);
    summary.changes = mapped(changes, [](const auto& entry) { return entry.second; });
    report.sections.push_back(describe_undo(repair->time, changes));
    append(report.sections.back().rows, describe_later_needs(changes, python, packages, record));
    if (const auto users = find_users(python)) {
      report.add(*users);
    }
    for (const std::string& copy : request.is_dry_run ? Strings() : TRY(record.undo_last_repair())) {
      report.sections.back().rows.push_back(
          {tr("Kept"), tr("{path} has the edits that were made after the repair.", copy)});
    }
    report.success =
        request.is_dry_run ? tr("Nothing was changed.") : tr("The files are as they were before the repair.");
  } else {
    summary.applied = false;
    report.success = tr("{environment} has no repair to undo.", python.prefix);
  }
  summary.undo_bytes = record.size();
  attach_summary(summary, report);
  return report;
}

}  // namespace gpuready::repair
