#include "repair/workflow.h"

#include "catalog/cause_ids.h"
#include "os/files.h"
#include "os/terminal.h"
#include "repair/admission.h"
#include "repair/repair_report.h"
#include "setup/saved_environment.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

class RepairRun {
public:
  RepairRun(const RepairRequest& request, snapshot::Python python, const catalog::Catalog& catalog)
      : m_request(request), m_python(std::move(python)), m_catalog(catalog) {}

  Result<report::Report> run() {
    if (may_change() && !find_protection(m_python)) {
      TRY(m_record.lock());
      TRY(recover());
    }
    m_first = TRY(m_request.examine({}));
    if (m_python.problem || m_record.has_unfinished()) {
      return report_of(m_first, tr("Nothing was changed."));
    }
    TRY(diagnose());
    if (!has_repairable_fault(m_first)) {
      return report_of(m_first,
                       tr("Nothing was changed: these are not faults that this command can repair."));
    }
    TRY(plan());
    if (m_shell.empty() && m_packages.changes.empty()) {
      return report_of(m_first, tr("No repair was found, and nothing was changed."));
    }
    if (!may_change() || !agrees(m_packages, m_shell) || os::interruption() != 0) {
      return report_plan();
    }
    auto report = apply();
    if (!report) {
      TRY(m_record.roll_back());
    }
    return report;
  }

private:
  bool may_change() const { return !m_request.is_dry_run && m_request.confirm; }

  bool has_package_fault(const Diagnosis& diagnosis) const {
    return any(diagnosis.faults, [&](const Fault& fault) { return is_package_fault(fault, m_catalog); });
  }

  bool has_repairable_fault(const Diagnosis& diagnosis) const {
    return any(diagnosis.faults, [&](const Fault& fault) {
      return m_catalog.cause.at(fault.finding.id).repair != catalog::RepairKind::none;
    });
  }

  Result<void> recover() const {
    const report::Section question{
        tr("Repair"), {{tr("First"), tr("An earlier repair was interrupted. Put the old files back.")}}};
    return m_record.has_unfinished() && m_request.confirm({.sections = {question}}) ? m_record.roll_back()
                                                                                    : Result<void>();
  }

  Result<Diagnosis> import_all() const {
    os::print_to_stderr(tr("Importing every package, to see what works now"));
    return m_request.examine({.is_all = true});
  }

  // The environment is judged as a job would find it: with the project's saved variables.
  Result<void> diagnose() {
    m_inputs = read_repair_inputs(m_first.environment(), m_request.probe, m_request.search,
                                  m_request.torch_index, m_catalog);
    if (const auto folder = m_inputs ? m_inputs->project_folder : std::nullopt;
        folder && !setup::is_applied(*folder)) {
      if (const auto saved = TRY(setup::read_saved_environment(*folder, m_request.search));
          saved && !saved->settings.empty()) {
        os::change_variables(saved->settings.applied_to(os::all_variables()));
        m_first = TRY(m_request.examine({}));
      }
    }
    // What the files show can be planned for at once. Only real imports prove that nothing is wrong.
    if (!has_repairable_fault(m_first)) {
      m_first = TRY(import_all());
      m_has_imported = true;
    }
    return {};
  }

  Result<void> plan_for_packages(const Diagnosis& diagnosis) {
    if (!m_tools) {
      auto tools = SearchTools::create(*m_inputs, m_first, m_catalog);
      if (!tools) {
        m_findings.push_back({cause::index_unreachable,
                              report::Severity::error,
                              "uv",
                              tr("A repair needs uv, and it could not be fetched."),
                              {tools.error().message},
                              {{fix::no_bundle, {}}}});
        return {};
      }
      m_tools = std::move(*tools);
    }
    os::print_to_stderr(tr("Looking for the smallest change, and reading the candidates' wheels"));
    m_packages = TRY(plan_packages(diagnosis, *m_tools, [](const Changes& /*changes*/) { return false; }));
    return {};
  }

  Result<void> plan() {
    if (!m_inputs) {
      return fail(m_inputs.error());
    }
    Diagnosis with_variables = m_first;
    if (!m_has_imported) {
      m_shell = TRY(plan_shell(with_variables, *m_inputs, m_catalog, [&] { return m_request.examine({}); }));
    }
    // Even a variable needs the undo record, which lies in the environment.
    if (const auto protection = find_protection(m_python);
        protection && (has_package_fault(with_variables) || !m_shell.empty())) {
      m_shell = {};
      m_findings.push_back(*protection);
      m_findings.back().severity = m_first.report.count(report::Severity::error) > 0 ? report::Severity::error
                                                                                     : report::Severity::note;
      return {};
    }
    if (has_package_fault(with_variables)) {
      TRY(plan_for_packages(with_variables));
    }
    // The source may have been misread, and there may be other faults, which do have a cure.
    if (m_packages.changes.empty() && m_shell.empty() && !m_has_imported && m_findings.empty()) {
      m_first = TRY(import_all());
      m_has_imported = true;
      const bool has_more =
          any(m_first.faults, [](const Fault& fault) { return fault.real_import.has_value(); });
      TRY(has_more ? plan_for_packages(m_first) : Result<void>());
    }
    return {};
  }

  bool agrees(const PackagePlan& packages, const ShellPlan& shell) const {
    report::Report preview{.sections = {describe_changes(tr("Repair of {environment}", m_python.prefix),
                                                         packages.changes, shell, *m_inputs)}};
    if (packages.is_guess) {
      preview.sections.front().rows.push_back(
          {tr("Not proved"), tr("Only installing it will show whether it helps. If not, it is taken back.")});
    }
    if (const auto users = find_users(m_python)) {
      preview.add(*users);
    }
    return m_request.confirm(preview);
  }

  report::Report report_of(const Diagnosis& diagnosis, const std::string& failure,
                           const RepairSummary& summary = {}) const {
    report::Report report = diagnosis.report;
    for (report::Finding& finding : report.findings) {
      finding.values.erase(fix::repair);
    }
    const bool has_error = report.count(report::Severity::error) > 0;
    std::vector<report::Finding> more = m_findings;
    append(more, filtered(m_packages.refusals, [&](const report::Finding& refusal) {
             return any(diagnosis.faults,
                        [&](const Fault& fault) { return fault.finding.subject == refusal.subject; });
           }));
    if (m_tools && has_error && summary.changes.empty()) {
      append(more, describe_unreachable(m_tools->releases.unreachable()));
    }
    report.findings.insert(report.findings.begin(), more.begin(), more.end());
    report.failure = failure;
    report.success = join_sentences({report.success, tr("Nothing was changed.")});
    attach_summary(summary, report);
    return report;
  }

  RepairSummary summary_of(const Changes& changes) const {
    return {.changes = mapped(changes, [](const auto& entry) { return entry.second; }),
            .variables = m_shell.settings,
            .removed_locks = m_shell.locks};
  }

  report::Report report_plan() const {
    report::Report report = report_of(m_first, "", summary_of(m_packages.changes));
    report.sections.push_back(describe_changes(tr("Repair"), m_packages.changes, m_shell, *m_inputs));
    std::vector<Fault> cured = m_packages.cured;
    append(cured, m_shell.cured);
    Strings command = m_request.search.command_line;
    append(command, m_request.confirm || m_request.is_dry_run ? Strings() : Strings{"--yes"});
    offer_repair(command, cured, report);
    if (const auto users = find_users(m_python)) {
      report.add(*users);
    }
    return report;
  }

  // Leaves `state` at the result. Variables that break an import are not saved.
  Result<void> apply_shell_plan(Checkpoint& state, const os::VariableChanges& planned_variables) {
    const os::VariableChanges old = exchange_variables(planned_variables);
    if (const auto done = apply_shell(m_shell, *m_inputs, m_record); !done) {
      m_findings.push_back(describe_failure(done.error()));
    } else if (Diagnosis now = TRY(m_request.examine({.is_all = true}));
               !has_regressed(now, state.diagnosis)) {
      state = {std::move(now), {}, m_record.step_count()};
      return {};
    }
    os::change_variables(old);
    m_shell = {};
    return m_record.roll_back();
  }

  Result<void> apply_package_plan(Checkpoint& state) {
    const auto agrees_again = [&](const PackagePlan& plan) { return agrees(plan, {}); };
    // The real imports may have disproved what the files seemed to show.
    const bool is_current = all(
        m_packages.cured, [&](const Fault& fault) { return has_fault(state.diagnosis.faults, fault.key); });
    if (!is_current || (m_packages.changes.empty() && has_package_fault(state.diagnosis))) {
      m_packages = {};
      TRY(has_package_fault(state.diagnosis) ? plan_for_packages(state.diagnosis) : Result<void>());
      if (!m_packages.changes.empty() && !agrees_again(m_packages)) {
        return {};
      }
    }
    if (m_packages.changes.empty()) {
      return {};
    }
    AttemptOutcome outcome = TRY(attempt_repairs(std::exchange(m_packages, {}), state, *m_tools, m_record,
                                                 m_request.examine, agrees_again));
    state = std::move(outcome.kept);
    append(m_findings, std::move(outcome.findings));
    return {};
  }

  Result<report::Report> apply() {
    os::Descriptor project_lock;
    if (m_inputs->project_folder && (!m_inputs->locked.empty() || !m_shell.settings.empty())) {
      project_lock = TRY(os::lock_folder(*m_inputs->project_folder));
    }
    const os::VariableChanges planned_variables = exchange_variables(m_shell.old_values);
    Checkpoint state{m_has_imported ? m_first : TRY(import_all())};
    const auto users = find_users(m_python);
    TRY(m_shell.empty() ? Result<void>() : apply_shell_plan(state, planned_variables));
    TRY(apply_package_plan(state));
    if (os::interruption() != 0) {
      return fail("interrupted");
    }
    if (state.steps == 0) {
      return report_of(state.diagnosis, tr("No change helped, so the environment is as it was."));
    }
    if (const auto done = m_record.finish(state.changes); !done) {
      TRY(m_record.roll_back());
      m_findings = {describe_failure(done.error())};
      return report_of(m_first, tr("The environment is as it was."));
    }
    report::Report report = report_applied(state);
    if (users) {
      report.add(*users);
    }
    return report;
  }

  report::Report report_applied(const Checkpoint& state) const {
    RepairSummary summary = summary_of(state.changes);
    summary.applied = true;
    summary.verified = !any(state.diagnosis.faults, [&](const Fault& fault) {
      return fault.is_error() && m_catalog.cause.at(fault.finding.id).repair != catalog::RepairKind::none;
    });
    summary.undo_bytes = m_record.size();
    report::Report report = report_of(
        state.diagnosis,
        summary.verified ? tr("The environment is repaired, but the other errors need the steps above.")
                         : tr("The environment is better, but errors are left."),
        summary);
    const std::size_t imports = state.diagnosis.working_imports().size();
    report.success = tr_plural("Repaired: no error is left, and {count} real import succeeds.",
                               "Repaired: no error is left, and {count} real imports succeed.", imports);
    report::Section& section =
        report.sections.emplace_back(describe_changes(tr("Changed"), state.changes, m_shell, *m_inputs));
    append(section.rows, describe_next_steps(m_shell, *m_inputs, m_record));
    return report;
  }

  const RepairRequest& m_request;
  const snapshot::Python m_python;
  const catalog::Catalog& m_catalog;
  UndoRecord m_record{m_python.prefix};

  Diagnosis m_first;  // before any change
  bool m_has_imported = false;
  Result<RepairInputs> m_inputs;
  std::unique_ptr<SearchTools> m_tools;
  ShellPlan m_shell;
  PackagePlan m_packages;
  std::vector<report::Finding> m_findings;
};

}  // namespace

Result<report::Report> run_repair(const RepairRequest& request, const catalog::Catalog& catalog) {
  return RepairRun(request, TRY(probe::requested_python(request.probe)), catalog).run();
}

}  // namespace gpuready::repair
