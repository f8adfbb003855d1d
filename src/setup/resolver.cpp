// The planner knows which builds suit the target, but only the indexes know which packages go together. So
// the resolver asks the planner for its best stack, has the installer resolve it, and turns each failure into
// a fact that changes the planner's next ranking. Three cheaper steps come first and avoid most failures:
// probing the indexes, looking up the requested packages, and one resolution in which torch is not pinned.
#include "setup/resolver.h"

#include "catalog/cause_ids.h"
#include "install/hashes.h"
#include "os/terminal.h"
#include "plan/extension_sources.h"
#include "setup/release_dates.h"
#include "setup/wheel_finder.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

using FailureKind = install::UvFailure::Kind;

constexpr int k_max_attempts = 24;
// How many releases of torch may be skipped because they force an outdated package.
constexpr int k_max_skipped_releases = 4;

// Whether a probe failed at another server than the one that it asked, such as one in the user's settings.
bool failed_elsewhere(const install::UvFailure& answer, const std::string& asked) {
  return answer.kind == FailureKind::unreachable && !answer.url.empty() &&
         formats::origin_of(answer.url) != formats::origin_of(asked);
}

class Resolver {
public:
  Resolver(const SetupInputs& inputs, plan::IndexFacts facts, install::TempProject& temp_project,
           const catalog::Catalog& catalog, Progress progress)
      : m_inputs(inputs),
        m_temp_project(temp_project),
        m_catalog(catalog),
        m_progress(progress),
        m_facts(std::move(facts)),
        m_hints{.torch_index = inputs.torch_index, .build_imports = inputs.settings.build_imports},
        m_wheels(inputs, m_unreachable),
        m_dates(inputs, temp_project, m_hints) {}

  ResolverOutcome run() {
    show_progress(
        tr("Asking the package indexes (a source package may run its build code in a temporary folder)"));
    if (rank()) {
      probe_indexes();
    }
    if (!is_finished() && rank()) {
      look_up_requested();
    }
    const auto is_torch = [&](const auto& line) { return plan::is_torch_or_companion(line.name, m_catalog); };
    bool must_explore = !m_hints.is_default_index_down && !all(m_inputs.request.requirements, is_torch);
    for (int round = 0; must_explore && round < k_max_attempts && !is_finished() && rank(); ++round) {
      must_explore = explore();
    }
    while (m_attempts < k_max_attempts && m_skipped_releases <= k_max_skipped_releases && !is_finished() &&
           rank()) {
      try_stack(m_ranked.front());
    }
    if (!is_finished() && !m_outcome.resolution) {
      give_up();
    }
    const auto warnings = mapped(m_unreachable, [](const UnreachableSource& source) {
      return report::Finding{cause::index_unreachable, report::Severity::warning, source.name, source.warning,
                             source.evidence};
    });
    m_outcome.warnings.insert(m_outcome.warnings.begin(), warnings.begin(), warnings.end());
    m_outcome.problem = m_problem;
    return std::move(m_outcome);
  }

private:
  bool is_finished() const {
    return m_is_solved || !m_outcome.refusal.findings.empty() || os::interruption() != 0;
  }

  void show_progress(const std::string& line) const {
    if (m_progress == Progress::shown) {
      os::print_to_stderr(line);
    }
  }

  // Ranks the stacks again with all that is known now. Returns whether any is left.
  bool rank() {
    m_facts.cutoff_day = m_dates.cutoff_day();
    m_problem = std::make_shared<const plan::PlanProblem>(m_inputs.request, m_facts, m_catalog);
    m_ranked = plan::rank_stacks(*m_problem);
    return !m_ranked.empty();
  }

  void refuse(const report::CauseId& id, const std::string& subject, const std::string& summary,
              const Strings& evidence, const report::FixValues& values = {}) {
    m_outcome.refusal.findings.push_back({id, report::Severity::error, subject, summary, evidence, values});
  }

  std::string index_of(const plan::Stack& stack) const {
    return join_path(m_inputs.torch_index, stack.build->tag());
  }

  void do_without_index(const std::string& index, Strings evidence) {
    if (evidence.size() > 2) {
      evidence = {evidence.front(), evidence.back()};
    }
    if (!has_name(m_unreachable, index)) {
      m_unreachable.push_back(
          {index, tr("This package index cannot be reached, so the plan does without it."), evidence});
    }
    m_why_not_newer = tr("{index} cannot be reached", index);
  }

  // Skipping one of the project's own indexes could install an unrelated package of the same name.
  void refuse_unreachable(const install::UvFailure& failure) {
    const std::string source = source_of_url(failure.url, m_inputs);
    std::erase_if(m_unreachable, [&](const UnreachableSource& other) { return other.name == source; });
    if (failure.needs_password) {
      refuse(cause::index_unreachable, source,
             tr("The project needs this source of packages, and it asks for a valid password."),
             failure.evidence, {{fix::password, {}}});
    } else {
      refuse(cause::index_unreachable, source,
             tr("The project needs this source of packages, and it cannot be reached."), failure.evidence);
    }
  }

  // A probe asks for a torch that cannot exist, so even a working index gives a failure.
  void handle_torch_index_probe(const plan::Stack& stack, const install::UvFailure& answer) {
    const std::string index = index_of(stack);
    m_probed_indexes.push_back(index);
    if (answer.lacks_torch_version) {
      return;
    }
    if (failed_elsewhere(answer, index)) {
      refuse_unreachable(answer);
      return;
    }
    // A server that answers may lack only this CUDA version. A failed connection concerns all of them.
    const bool has_answered = answer.kind == FailureKind::conflict;
    if (!any(m_unreachable,
             [&](const auto& source) { return source.name.starts_with(m_inputs.torch_index); })) {
      do_without_index(has_answered ? index : m_inputs.torch_index, answer.evidence);
    }
    m_facts.failed_stacks.push_back({.cuda = has_answered ? std::optional(stack.build->cuda) : std::nullopt,
                                     .source = plan::TorchSource::torch_index});
    for (const auto& [name, source] : m_problem->stacks.wheel_source) {
      if (!has_answered && contains(source.url, "{torch_index}")) {
        m_facts.unreachable_wheel_sources.insert(name);
      }
    }
  }

  void probe_indexes() {
    const plan::Stack& best = m_ranked.front();
    const bool needs_torch_index = best.source == plan::TorchSource::torch_index;
    const auto answers = m_temp_project.probe(true, needs_torch_index ? Strings{index_of(best)} : Strings());
    if (failed_elsewhere(answers.front(), m_inputs.indexes.default_url)) {
      refuse_unreachable(answers.front());
    } else if (needs_torch_index) {
      handle_torch_index_probe(best, answers.back());
    }
    if (!is_finished() && answers.front().kind == FailureKind::unreachable) {
      m_hints.is_default_index_down = true;
      do_without_index(m_inputs.indexes.default_url, answers.front().evidence);
      m_facts.failed_stacks.push_back({.source = plan::TorchSource::default_index});
    }
  }

  // Learns the versions, dates and wheels of the requested packages, which decide the Python and the cutoff.
  void look_up_requested() {
    const Strings requested = requirements_from_indexes(m_inputs, *m_problem);
    install::Resolved newest;
    if (!requested.empty() && !m_hints.is_default_index_down) {
      newest = m_temp_project.best_releases(requested, {m_ranked.front().python.series}).front();
    }
    if (!newest && newest.error().kind == FailureKind::unreachable) {
      refuse_unreachable(newest.error());
      return;
    }
    const bool may_need_other_python =
        newest ? !without_wheels(*newest, *m_problem).empty() : newest.error().concerns_python;
    if (may_need_other_python && !m_inputs.request.fixed_python) {
      const auto answers = compare_pythons(requested, *m_problem, m_temp_project, m_facts);
      const bool does_any_resolve = any(answers, [](const auto& entry) { return entry.second.has_value(); });
      for (const auto& [series, answer] : answers) {
        if (does_any_resolve && !answer) {
          m_facts.failed_stacks.push_back({.python = series});
        }
      }
      if (rank()) {
        newest = mapped_or(answers, m_ranked.front().python.series, newest);
      }
    }
    const LockedPackages packages = newest.value_or(LockedPackages());
    learn_versions(packages, {}, *m_problem, m_facts);
    m_dates.set_cutoff_from_pins(packages, *m_problem);
  }

  // Looks for the missing wheels under other Pythons. Returns whether another Python is now the best.
  bool switch_to_python_with_wheels(const LockedPackages& packages, const std::string& series) {
    Strings pins;
    for (const project::LockedPackage& package : without_wheels(packages, *m_problem)) {
      if (!m_facts.without_wheels[series].contains(package.name)) {
        pins.push_back(package.name + "==" + package.version);
      }
    }
    if (pins.empty() || m_inputs.request.fixed_python) {
      return false;
    }
    compare_pythons(pins, *m_problem, m_temp_project, m_facts);
    return rank() && m_ranked.front().python.series != series;
  }

  // Resolves with only an upper bound on torch. With torch pinned, the installer would take ancient releases
  // of any package whose recent ones need an older torch. Returns whether another round is needed.
  bool explore() {
    // The best stack may still be ruled out for lack of wheels, so take the newest torch of any stack.
    plan::Stack newest = m_ranked.front();
    for (const plan::Stack& stack : m_ranked) {
      if (stack.python.series == newest.python.series && formats::is_older(newest.version, stack.version)) {
        newest = stack;
      }
    }
    const install::Resolved resolved = m_dates.resolve(newest, *m_problem, install::Purpose::exploring);
    if (!resolved) {
      const install::UvFailure& failure = resolved.error();
      if (failure.kind == FailureKind::unreachable) {
        refuse_unreachable(failure);
      }
      return failure.kind == FailureKind::build &&
             learn_from_failed_build(failure, newest.python, *m_problem, m_temp_project, m_facts, m_hints);
    }
    if (switch_to_python_with_wheels(*resolved, newest.python.series)) {
      return true;
    }
    const LockedPackages packages = m_dates.upgrade_outdated(*resolved, newest, *m_problem);
    if (m_dates.set_cutoff_from_resolved(packages, *m_problem)) {
      return true;
    }
    const project::LockedPackage* torch = find_by_name(packages, "torch");
    if (torch != nullptr && formats::is_older(plan::public_version(torch->version), newest.version) &&
        !m_ranked.front().has_build_of(m_inputs.request.current_torch)) {
      m_why_not_newer = tr("the other packages allow no newer one");
      m_facts.newest_torch = plan::public_version(torch->version);
    }
    learn_versions(packages, {}, *m_problem, m_facts);
    learn_default_wheels(packages, *m_problem, m_facts);
    m_unavoidably_outdated = m_dates.find_outdated(packages, *m_problem).size();
    return false;
  }

  // Each call finishes the search, or learns a fact.
  void try_stack(plan::Stack stack) {
    m_outcome.refusal = plan::refuse_packages(*m_problem);
    if (is_finished()) {
      return;
    }
    if (stack.source == plan::TorchSource::torch_index && !has(m_probed_indexes, index_of(stack))) {
      handle_torch_index_probe(stack, m_temp_project.probe(false, {index_of(stack)}).front());
    } else if (m_wheels.confirm(stack, *m_problem, m_facts)) {
      ++m_attempts;
      show_progress(
          tr("Resolving with Python {python} and torch {torch}", stack.python.series, stack.full_version()));
      const auto resolved = m_dates.resolve(stack, *m_problem, install::Purpose::resolving);
      if (!resolved) {
        handle_failure(resolved.error(), stack);
      } else if (!learn_versions(*resolved, stack, *m_problem, m_facts) &&
                 adopt_resolved_build(*resolved, stack)) {
        handle_success(*resolved, stack);
      }
    }
  }

  void handle_failure(const install::UvFailure& failure, const plan::Stack& stack) {
    if (failure.kind == FailureKind::unreachable) {
      refuse_unreachable(failure);
    } else if (failure.kind == FailureKind::conflict) {
      m_conflicts.push_back(failure);
      if (m_why_not_newer.empty()) {
        m_why_not_newer = tr("{version} does not resolve with the other packages", stack.full_version());
      }
      learn_from_conflict(failure, stack, *m_problem, m_facts);
    } else if (failure.kind != FailureKind::build) {
      m_outcome.failed_packages = failure.packages;
      refuse(failure.kind == FailureKind::disk_full ? cause::disk_full : cause::install_failed, "uv",
             tr("uv failed while resolving the packages."), failure.evidence);
    } else if (!learn_from_failed_build(failure, stack.python, *m_problem, m_temp_project, m_facts,
                                        m_hints)) {
      m_outcome.failed_packages = failure.packages;
      refuse(cause::install_failed, failure.package,
             tr("It has no wheel for this target, and its build code fails."), failure.evidence);
    }
  }

  // One of the project's indexes may have another build of torch than the planned one. If that build suits,
  // the stack takes it. If not, the stack is ruled out and the result is false.
  bool adopt_resolved_build(const LockedPackages& packages, plan::Stack& stack) {
    const project::LockedPackage* torch = find_by_name(packages, "torch");
    const std::string tag(torch == nullptr ? ""
                                           : split_once(split_once(torch->version, "+").second, ".").first);
    if (tag == stack.build->tag() ||
        (!project::cuda_of_tag(tag) && !matches_any({"cpu", "rocm*", "xpu"}, tag))) {
      return true;
    }
    plan::Stack other = stack;
    other.build = plan::find_build(*stack.release, stack.build->platform, tag);
    const auto is_harmless = [](plan::Incompatibility kind) { return kind == plan::Incompatibility::source; };
    if (other.build != nullptr && stack.extensions.empty() &&
        all(plan::find_incompatibilities(other, *m_problem), is_harmless)) {
      other.toolkit = plan::choose_toolkit(other, *m_problem);
      stack = other;
      return true;
    }
    m_conflicts.push_back(
        {.evidence = {tr("the indexes give torch {version}, which does not suit the target", torch->version)},
         .packages = {"torch"}});
    m_facts.failed_stacks.push_back({.torch = stack.version, .source = stack.source});
    return false;
  }

  void handle_success(const LockedPackages& packages, const plan::Stack& stack) {
    const install::HashCheck hashes = install::check_hashes(m_inputs.project, packages, stack.python.series,
                                                            m_inputs.request.target, false);
    if (!hashes.problems.empty()) {
      refuse(cause::hash_mismatch, tr("the project's hashes"),
             tr("The index offers other files than the project allows."), hashes.problems);
      return;
    }
    m_hints.chosen_files.insert(hashes.chosen_files.begin(), hashes.chosen_files.end());
    const LockedPackages outdated = m_dates.find_outdated(packages, *m_problem);
    m_is_solved = outdated.size() <= m_unavoidably_outdated;
    // The first stack that resolves is the answer, unless a later one has fewer outdated packages.
    if (m_is_solved || !m_outcome.resolution) {
      m_outcome.resolution = resolution_of(stack, packages);
      m_outcome.warnings =
          mapped(outdated, [&](const auto& old) { return m_dates.describe_outdated(old, stack); });
    }
    if (m_is_solved) {
      return;
    }
    m_why_not_newer =
        tr("beside {version}, only an outdated {package} resolves", stack.version, outdated.front().name);
    m_facts.failed_stacks.push_back({.torch = stack.version});
    ++m_skipped_releases;
  }

  Resolution resolution_of(const plan::Stack& stack, const LockedPackages& packages) const {
    const auto is_unplanned = [&](const std::string& name) { return !has_name(packages, name); };
    plan::IndexFacts facts = m_facts;
    std::erase_if(facts.built_with_torch, is_unplanned);
    // The report mentions the cutoff only if it had an effect.
    const bool has_cutoff_mattered =
        m_dates.has_limited_any() || plan::days_past_cutoff(m_ranked.back(), facts) > 0;
    facts.cutoff_day = has_cutoff_mattered ? m_dates.cutoff_day() : std::nullopt;
    const auto problem =
        std::make_shared<const plan::PlanProblem>(m_inputs.request, std::move(facts), m_catalog);
    Resolution resolution =
        make_resolution(m_inputs, problem, stack, planned_packages(packages, m_inputs, m_hints));
    resolution.why_not_newer = m_why_not_newer;
    resolution.hints = m_hints;
    std::erase_if(resolution.hints.build_imports,
                  [&](const auto& entry) { return entry.second.empty() || is_unplanned(entry.first); });
    // A lock for the target alone can take every planned version. A lock that is also for other platforms
    // takes only those that the installer would not choose by itself.
    const bool forces_all =
        m_inputs.managed.is_for_target_alone() &&
        (m_dates.has_limited_any() || (!m_inputs.project.is_uv_project && !m_inputs.project.locked.empty()));
    const auto& dates = problem->stacks.dates;
    for (const project::LockedPackage& package :
         filtered(packages, [](const auto& each) { return each.is_from_index; })) {
      if (formats::is_older(stack.version, dates.torch_wheels_agree_from) &&
          dates.comes_with_torch(package.name)) {
        resolution.hints.torch_dependencies.push_back(package.name + "==" + package.version);
      }
      if (!plan::is_torch_or_companion(package.name, m_catalog) &&
          (forces_all || m_inputs.settings.newest || m_dates.has_limited(package.name))) {
        resolution.forced_versions[package.name] = package.version;
      }
    }
    return resolution;
  }

  // Reports why no stack is left: the packages, the first conflict, the request or the network.
  void give_up() {
    m_outcome.refusal = plan::refuse_packages(*m_problem);
    if (is_finished()) {
      return;
    }
    plan::IndexFacts all_reachable = m_facts;
    all_reachable.unreachable_wheel_sources.clear();
    all_reachable.failed_stacks.clear();
    if (!m_conflicts.empty()) {
      m_outcome.failed_packages = m_conflicts.front().packages;
      m_outcome.refusal.findings = {describe_conflict(m_conflicts.front(), m_inputs)};
    } else if (m_unreachable.empty() ||
               plan::rank_stacks(plan::PlanProblem(m_inputs.request, all_reachable, m_catalog)).empty()) {
      m_outcome.refusal = explain_project_refusal(*m_problem, m_inputs);
    } else {
      for (const UnreachableSource& source : std::exchange(m_unreachable, {})) {
        refuse(cause::index_unreachable, source.name,
               tr("It cannot be reached, and no other source has what the target needs."), source.evidence);
      }
    }
  }

  const SetupInputs& m_inputs;
  install::TempProject& m_temp_project;
  const catalog::Catalog& m_catalog;
  Progress m_progress;

  // What has been learnt.
  plan::IndexFacts m_facts;
  install::ResolverHints m_hints;
  std::vector<UnreachableSource> m_unreachable;
  Strings m_probed_indexes;
  std::vector<install::UvFailure> m_conflicts;
  std::string m_why_not_newer;
  std::size_t m_unavoidably_outdated = 0;  // how many packages are outdated even when torch is not pinned
  WheelFinder m_wheels;
  DatedResolver m_dates;

  // The state of the search.
  std::shared_ptr<const plan::PlanProblem> m_problem;
  std::vector<plan::Stack> m_ranked;
  int m_attempts = 0;
  int m_skipped_releases = 0;
  bool m_is_solved = false;
  ResolverOutcome m_outcome;
};

}  // namespace

Result<ResolverOutcome> resolve_online(const SetupInputs& inputs, plan::IndexFacts facts,
                                       const install::Uv& uv, const catalog::Catalog& catalog,
                                       Progress progress) {
  auto temp_project = TRY(
      install::TempProject::create(inputs.project, inputs.preferred_versions, inputs.request, uv, catalog));
  ResolverOutcome outcome = Resolver(inputs, std::move(facts), temp_project, catalog, progress).run();
  if (std::optional<Resolution>& found = outcome.resolution) {
    found->repository_problems = check_repositories(inputs, found->stack, *found->problem, uv);
  }
  return outcome;
}

}  // namespace gpuready::setup
