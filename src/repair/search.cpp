// A best-first search. A candidate passes through the resolver, the trial and conda, each slower than the one
// before, and goes back into the queue with what was learnt. Its priority counts the faults that it leaves,
// so one change that cures several wins over one change for each. A candidate that cures its fault and
// uncovers another is extended with proposals against that one.
#include "repair/search.h"

#include "catalog/cause_ids.h"
#include "repair/change_cost.h"
#include "repair/conda_changes.h"
#include "repair/project_lock.h"
#include "repair/proposals.h"
#include "repair/resolution.h"
#include "repair/trial.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

// For one fault.
constexpr int k_most_resolutions = 90;
constexpr int k_most_trials = 40;
constexpr int k_most_conda_previews = 6;
constexpr int k_deepest_extension = 5;
// Once there is a cure, a cheaper one is worth only a little more work.
constexpr int k_trials_after_cure = 2;
constexpr int k_resolutions_after_cure = 3;
// If every release forces other packages to change, the unresolved proposals would always look cheapest.
constexpr int k_most_resolutions_in_a_row = 3;

// In the units of change_cost().
constexpr double k_fault_cost = 1.5;
constexpr double k_unread_cost = 0.6;

// A judged set of changes.
struct State {
  Changes changes;
  double doubt = 0;
  Judgement judgement;
  Strings involved;
  int depth = 0;
};

struct Candidate {
  enum class Stage { proposed, resolved, judged };

  Stage stage = Stage::proposed;
  std::shared_ptr<const State> base;
  Proposal proposal;
  Strings involved;
  std::shared_ptr<State> result;
};

class FaultSearch {
public:
  FaultSearch(const Fault& fault, std::shared_ptr<const State> start, const Diagnosis& present, Trial& trial,
              SearchTools& tools, const std::function<bool(const Changes&)>& has_failed)
      : m_fault(fault),
        m_start(std::move(start)),
        m_present(present),
        m_trial(trial),
        m_tools(tools),
        m_has_failed(has_failed) {}

  // Null if there is no cure.
  Result<std::shared_ptr<const State>> run() {
    extend(m_start, m_fault);
    while (!m_queue.empty()) {
      if (os::interruption() != 0) {
        return fail("interrupted");
      }
      Candidate candidate = take_next();
      if (candidate.stage == Candidate::Stage::proposed) {
        resolve(std::move(candidate));
      } else if (candidate.stage == Candidate::Stage::resolved) {
        TRY(judge(std::move(candidate)));
      } else if (const Fault* uncovered = first_new_fault(*candidate.result)) {
        extend(candidate.result, *uncovered);
      } else if (needs_conda_preview(candidate.result->changes)) {
        ask_conda(std::move(candidate));
      } else if (!m_has_failed(candidate.result->changes)) {
        return candidate.result;
      }
    }
    return nullptr;
  }

  report::Finding refusal() const {
    report::Finding finding{
        cause::no_repair, report::Severity::error, m_fault.finding.subject,
        tr("No change of packages was found that cures this: {fault}", m_fault.finding.summary), m_obstacles};
    if (m_trials > 0) {
      finding.evidence.push_back(tr_plural("{count} set of releases was read, and does not cure it",
                                           "{count} sets of releases were read, and none cures it",
                                           m_trials));
    }
    append(finding.evidence, m_trials == 0 ? m_first_failure : Strings());
    const auto is_pinned = [&](const project::Dependency& pin) { return has(m_involved, pin.name); };
    if (any(m_tools.inputs.pins, is_pinned)) {
      finding.values[fix::conflict] = {};
    }
    if (!m_tools.conda.has_program() &&
        any(m_involved, [&](const auto& name) { return m_tools.conda.names().contains(name); })) {
      finding.values[fix::other_tool] = {};
    }
    return finding;
  }

private:
  const Fault* first_new_fault(const State& state) const {
    return first(state.judgement.faults,
                 [&](const Fault& fault) { return !has_fault(m_start->judgement.faults, fault.key); });
  }

  bool has_trials_left() const { return m_trials < m_trial_limit; }

  Candidate take_next() {
    auto next = std::find_if(m_queue.begin(), m_queue.end(), [&](const auto& entry) {
      return entry.second.stage != Candidate::Stage::proposed ||
             m_resolutions_in_a_row < k_most_resolutions_in_a_row;
    });
    next = next == m_queue.end() ? m_queue.begin() : next;
    m_resolutions_in_a_row =
        next->second.stage == Candidate::Stage::proposed ? m_resolutions_in_a_row + 1 : 0;
    return std::move(m_queue.extract(next).mapped());
  }

  void enqueue(Candidate candidate) {
    const Changes changes = candidate.result ? candidate.result->changes
                                             : combined(candidate.base->changes, candidate.proposal.changes);
    double priority = change_cost(changes, candidate.involved, m_present.environment(), m_tools.inputs) +
                      candidate.base->doubt + candidate.proposal.doubt;
    if (candidate.result) {
      const Judgement& judgement = candidate.result->judgement;
      priority += k_fault_cost * static_cast<double>(judgement.faults.size()) +
                  k_unread_cost * static_cast<double>(judgement.unread_changes) +
                  static_cast<double>(judgement.side_effects -
                                      std::min(judgement.side_effects, m_start->judgement.side_effects));
    } else {
      // At best it cures every fault that concerns one of its packages.
      const Changes& own = candidate.proposal.changes;
      priority += own.empty() ? 1 : 0;
      for (const Fault& fault : candidate.base->judgement.faults) {
        const bool may_cure =
            own.contains(fault.package) || own.contains(fault.provider) ||
            (fault.package == candidate.proposal.package && (own.empty() || fault.provider.empty()));
        priority += may_cure ? 0 : k_fault_cost;
      }
    }
    m_queue.emplace(priority, std::move(candidate));
  }

  void extend(const std::shared_ptr<const State>& state, const Fault& fault) {
    if (state->depth - m_start->depth >= k_deepest_extension || !has_trials_left()) {
      return;
    }
    Proposals proposals =
        propose_repairs(fault, m_present.snapshot, state->judgement.environment, m_tools, m_obstacles);
    append(m_involved, proposals.involved);
    for (Proposal& proposal : proposals.list) {
      enqueue({Candidate::Stage::proposed, state, std::move(proposal), proposals.involved});
    }
  }

  void resolve(Candidate candidate) {
    if (!has_trials_left() || ++m_resolutions > m_resolution_limit) {
      return;
    }
    // Which of several suspects is at fault is not known, so only the failing package counts.
    const Strings involved =
        m_fault.real_import && candidate.base == m_start ? Strings{m_fault.package} : candidate.involved;
    auto resolved =
        resolve_proposal(candidate.proposal, candidate.base->judgement.environment, involved, m_tools);
    if (!resolved) {
      m_first_failure = m_first_failure.empty() ? resolved.error().evidence : m_first_failure;
      if (resolved.error().kind == install::UvFailure::Kind::unreachable) {
        constexpr int k_cost_of_waiting = k_most_resolutions / 4;
        m_resolutions += k_cost_of_waiting;
      }
      return;
    }
    const Changes changes = combined(candidate.base->changes, resolved->changes);
    if (!resolved->changes.empty() && !m_has_failed(changes) && m_seen.insert(signature_of(changes)).second) {
      candidate.stage = Candidate::Stage::resolved;
      candidate.proposal = std::move(*resolved);
      enqueue(std::move(candidate));
    }
  }

  Result<void> judge(Candidate candidate) {
    if (!has_trials_left()) {
      return {};
    }
    ++m_trials;
    const State& base = *candidate.base;
    State state{combined(base.changes, candidate.proposal.changes),
                base.doubt + candidate.proposal.doubt,
                {},
                base.involved,
                base.depth + 1};
    append(state.involved, candidate.involved);
    state.judgement = TRY(m_trial.judge(state.changes));
    const Fault* aim = candidate.base == m_start ? &m_fault : first_new_fault(base);
    if (has_fault(state.judgement.faults, aim->key) || has_fault(state.judgement.faults, m_fault.key)) {
      return {};
    }
    if (first_new_fault(state) == nullptr && !needs_conda_preview(state.changes)) {
      m_trial_limit = std::min(m_trial_limit, m_trials + k_trials_after_cure);
      m_resolution_limit = std::min(m_resolution_limit, m_resolutions + k_resolutions_after_cure);
    }
    candidate.stage = Candidate::Stage::judged;
    candidate.result = std::make_shared<State>(std::move(state));
    enqueue(std::move(candidate));
    return {};
  }

  void ask_conda(Candidate candidate) {
    if (++m_conda_previews > k_most_conda_previews) {
      return;
    }
    const Changes& proposed = candidate.result->changes;
    auto changes = preview_with_conda(proposed, m_present.environment(), m_tools);
    if (!changes) {
      add_once(m_obstacles, changes.error().message);
      return;
    }
    const bool is_as_judged =
        all(proposed,
            [&](const auto& entry) {
              return changes->contains(entry.first) && changes->at(entry.first).to == entry.second.to;
            }) &&
        all(*changes, [&](const auto& entry) {
          return proposed.contains(entry.first) || entry.second.is_reinstall() ||
                 m_present.environment().package(entry.first) == nullptr;
        });
    if (!is_as_judged) {
      auto judgement = m_trial.judge(*changes);
      if (!judgement || has_fault(judgement->faults, m_fault.key)) {
        return;
      }
      candidate.result->judgement = std::move(*judgement);
    }
    candidate.result->changes = std::move(*changes);
    // Asking conda takes seconds, so the first cure that it agrees to is taken.
    if (first_new_fault(*candidate.result) == nullptr) {
      m_queue.emplace(std::numeric_limits<double>::lowest(), std::move(candidate));
    } else {
      enqueue(std::move(candidate));
    }
  }

  const Fault& m_fault;
  std::shared_ptr<const State> m_start;
  const Diagnosis& m_present;
  Trial& m_trial;
  SearchTools& m_tools;
  const std::function<bool(const Changes&)>& m_has_failed;

  std::multimap<double, Candidate> m_queue;
  std::set<std::string> m_seen;
  int m_resolutions = 0;
  int m_resolutions_in_a_row = 0;
  int m_resolution_limit = k_most_resolutions;
  int m_trials = 0;
  int m_trial_limit = k_most_trials;
  int m_conda_previews = 0;
  Strings m_involved;
  Strings m_obstacles;
  Strings m_first_failure;
};

}  // namespace

bool is_package_fault(const Fault& fault, const catalog::Catalog& catalog) {
  return catalog.cause.at(fault.finding.id).repair != catalog::RepairKind::none &&
         (!fault.package.empty() || !fault.provider.empty() ||
          fault.finding.values.contains(fix::requirements) || fault.finding.values.contains(fix::module));
}

Result<PackagePlan> plan_packages(const Diagnosis& present, SearchTools& tools,
                                  const std::function<bool(const Changes&)>& has_failed) {
  Trial trial(tools.inputs, present, tools.catalog, tools.wheels, tools.folder.path() + "/trial");
  auto state = std::make_shared<const State>(State{.judgement = trial.unchanged()});
  PackagePlan plan;
  std::vector<Fault> faults =
      filtered(present.faults, [&](const Fault& fault) { return is_package_fault(fault, tools.catalog); });
  // A fault that the files show often explains a failed import, so those wait for the next round.
  std::stable_partition(faults.begin(), faults.end(), [](const Fault& fault) { return !fault.real_import; });
  for (const Fault& fault : faults) {
    const bool is_explained = any(faults, [&](const Fault& other) {
      return !other.real_import && other.is_error() && other.package == fault.package;
    });
    if (fault.real_import ? is_explained || !state->changes.empty()
                          : !has_fault(state->judgement.faults, fault.key)) {
      continue;
    }
    // Its versions may have changed.
    const Fault* current =
        first(state->judgement.faults, [&](const Fault& each) { return each.key == fault.key; });
    FaultSearch search(current != nullptr ? *current : fault, state, present, trial, tools, has_failed);
    if (auto cure = TRY(search.run())) {
      state = std::move(cure);
      if (fault.real_import) {
        plan.is_guess = true;
        plan.cured.push_back(fault);
      }
    } else if (fault.is_error() && !any(plan.refusals, [&](const auto& other) {
                 return other.subject == fault.finding.subject;
               })) {
      plan.refusals.push_back(search.refusal());
    }
  }
  append(plan.cured, filtered(faults, [&](const Fault& fault) {
           return !fault.real_import && !has_fault(state->judgement.faults, fault.key);
         }));
  std::erase_if(plan.refusals, [&](const report::Finding& refusal) {
    return any(plan.cured, [&](const Fault& fault) { return fault.finding.subject == refusal.subject; });
  });
  plan.changes = state->changes;
  plan.involved = state->involved;
  plan_project_edits(plan.changes, state->judgement.environment, tools);
  plan.is_guess |= state->judgement.unread_changes > 0;
  return plan;
}

}  // namespace gpuready::repair
