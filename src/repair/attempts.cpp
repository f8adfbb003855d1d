#include "repair/attempts.h"

#include "catalog/cause_ids.h"
#include "os/terminal.h"
#include "repair/application.h"
#include "repair/repair_report.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

constexpr int k_most_attempts = 16;
constexpr int k_most_hangs = 2;
// A state with other faults than before may be on the way to a cure. It gets only a few attempts to prove it.
constexpr int k_attempts_beyond_best = 3;

bool shares_any(const std::set<std::string>& one, const std::set<std::string>& other) {
  return any(one, [&](const std::string& each) { return other.contains(each); });
}

// Without its modules a package has no fault either, but it is not repaired.
bool has_lost_package(const Changes& changes, const Diagnosis& now, const Diagnosis& before) {
  return any(changes, [&](const auto& entry) {
    const snapshot::Package* old = before.environment().package(entry.first);
    const snapshot::Package* changed = now.environment().package(entry.first);
    if (old == nullptr || !entry.second.to) {
      return false;
    }
    // A newer release may leave its modules to another package.
    const auto is_provided = [&](const std::string& target) {
      return any(now.environment().packages, [&](const snapshot::Package& each) {
        return has(each.modules, target.substr(0, target.find_first_of(".:")));
      });
    };
    return changed == nullptr || (!old->main_imports.empty() && !any(old->main_imports, is_provided));
  });
}

bool is_better(const Diagnosis& now, const Diagnosis& before) {
  const auto new_faults =
      filtered(now.faults, [&](const Fault& fault) { return !has_fault(before.faults, fault.key); });
  if (has_regressed(now, before)) {
    return false;
  }
  // An import that failed before may now fail at a later line, which is no harm.
  return new_faults.empty()
             ? now.faults.size() < before.faults.size()
             : shares_any(before.failed_imports(), now.working_imports()) &&
                   all(new_faults, [](const Fault& fault) { return fault.real_import.has_value(); });
}

class Attempts {
public:
  Attempts(Checkpoint start, SearchTools& tools, const UndoRecord& record, const Examiner& examine)
      : m_outcome{start}, m_current(std::move(start)), m_tools(tools), m_record(record), m_examine(examine) {}

  Result<AttemptOutcome> run(PackagePlan plan, const std::function<bool(const PackagePlan&)>& agrees) {
    do {
      TRY(attempt(plan));
      if (m_is_stopped || os::interruption() != 0) {
        break;
      }
      plan = TRY(next_plan());
    } while (!plan.changes.empty() && m_outcome.attempts < k_most_attempts && agrees(plan));
    TRY(m_record.roll_back(m_outcome.kept.steps));
    append(m_outcome.findings, m_is_stopped ? std::vector<report::Finding>() : plan.refusals);
    return std::move(m_outcome);
  }

private:
  bool is_beyond_best() const { return m_current.steps != m_outcome.kept.steps; }

  Result<PackagePlan> plan_from_current() {
    return plan_packages(m_current.diagnosis, m_tools, [&](const Changes& changes) {
      return m_tried.contains(signature_of(combined(m_current.changes, changes)));
    });
  }

  Result<PackagePlan> next_plan() {
    if (is_beyond_best()) {
      if (++m_attempts_beyond_best <= k_attempts_beyond_best) {
        if (PackagePlan plan = TRY(plan_from_current()); !plan.changes.empty()) {
          return plan;
        }
      }
      TRY(m_record.roll_back(m_outcome.kept.steps));
      os::print_to_stderr(tr("That did not help, and is taken back"));
      m_current = m_outcome.kept;
    }
    m_attempts_beyond_best = 0;
    return plan_from_current();
  }

  // Nothing if the plan has clearly failed. Importing one package is much quicker than importing all.
  Result<std::optional<Diagnosis>> verify(const PackagePlan& plan) const {
    const auto is_cured_in = [&](const Diagnosis& now) {
      return any(plan.cured, [&](const Fault& fault) { return !has_fault(now.faults, fault.key); });
    };
    if (plan.is_guess) {
      const Strings failing = mapped(plan.cured, [](const Fault& fault) { return fault.package; });
      if (!is_cured_in(TRY(m_examine({.packages = failing})))) {
        return std::nullopt;
      }
    }
    os::print_to_stderr(tr("Checking again, and importing every package"));
    Diagnosis now = TRY(m_examine({.is_all = true}));
    return is_cured_in(now) && !has_lost_package(plan.changes, now, m_current.diagnosis)
               ? std::optional(std::move(now))
               : std::nullopt;
  }

  Result<void> attempt(const PackagePlan& plan) {
    ++m_outcome.attempts;
    const Changes changes = combined(m_current.changes, plan.changes);
    m_tried.insert(signature_of(changes));
    os::print_to_stderr(tr("Changing {packages}",
                           format_list(mapped(plan.changes, [](const auto& entry) { return entry.first; }))));
    m_record.share_lock_with_children(true);
    const install::StepResult done =
        apply_packages(plan, m_current.diagnosis.environment(), m_tools, m_record);
    m_record.share_lock_with_children(false);
    if (!done) {
      // Another release may build or lock. Nothing will help against the rest.
      const auto* failure = std::get_if<install::UvFailure>(&done.error());
      m_is_stopped = failure == nullptr || (failure->kind != install::UvFailure::Kind::build &&
                                            failure->kind != install::UvFailure::Kind::conflict);
      m_is_stopped |= any(plan.changes, [](const auto& entry) { return entry.second.builds_with_torch; });
      m_outcome.findings = {describe_failure(done.error())};
      return m_record.roll_back(m_current.steps);
    }
    std::optional<Diagnosis> now = TRY(verify(plan));
    if (!now) {
      os::print_to_stderr(tr("That did not help, and is taken back"));
      return m_record.roll_back(m_current.steps);
    }
    if (now->hanging_imports().size() > m_current.diagnosis.hanging_imports().size()) {
      // It may be only slow, and each further try would take as long.
      m_outcome.findings = filtered(now->report.findings, [](const report::Finding& finding) {
        return finding.id == cause::import_failed && finding.severity == report::Severity::warning;
      });
      m_is_stopped = ++m_hangs == k_most_hangs;
      return m_record.roll_back(m_current.steps);
    }
    m_current = {std::move(*now), changes, m_record.step_count()};
    // A build, or conda, may give another version than its name promised.
    for (auto& [name, change] : m_current.changes) {
      if (const snapshot::Package* package = m_current.diagnosis.environment().package(name);
          package != nullptr && change.to) {
        change.to = package->version;
      }
    }
    if (is_better(m_current.diagnosis, m_outcome.kept.diagnosis)) {
      Diagnosis& state = m_current.diagnosis;
      for (const auto& [name, change] : plan.changes) {
        append(state.built_packages, change.source == ChangeSource::build ? Strings{name} : Strings());
      }
      state.faults = faults_in(state.report, state.environment(), m_tools.catalog, state.built_packages);
      m_outcome.kept = m_current;
      m_outcome.findings.clear();
    }
    return {};
  }

  AttemptOutcome m_outcome;
  Checkpoint m_current;
  SearchTools& m_tools;
  const UndoRecord& m_record;
  const Examiner& m_examine;
  std::set<std::string> m_tried;
  int m_attempts_beyond_best = 0;
  int m_hangs = 0;
  bool m_is_stopped = false;
};

}  // namespace

bool has_regressed(const Diagnosis& now, const Diagnosis& before) {
  // An import that hangs is only a warning, but it is no cure for one that failed.
  const std::set<std::string> hung = before.hanging_imports();
  return shares_any(before.working_imports(), now.failed_imports()) ||
         !all(now.hanging_imports(), [&](const std::string& target) { return hung.contains(target); });
}

Result<AttemptOutcome> attempt_repairs(PackagePlan plan, Checkpoint start, SearchTools& tools,
                                       const UndoRecord& record, const Examiner& examine,
                                       const std::function<bool(const PackagePlan&)>& agrees) {
  return Attempts(std::move(start), tools, record, examine).run(std::move(plan), agrees);
}

}  // namespace gpuready::repair
