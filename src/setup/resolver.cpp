// The planner knows which builds suit the target, and only the indexes know which packages go together. So
// this asks the planner for its best stack, has the installer resolve it, and turns each failure into a fact
// that changes the planner's next answer.
#include "setup/resolver.h"

#include "catalog/cause_ids.h"
#include "install/hashes.h"
#include "os/host.h"
#include "plan/refusal.h"
#include "plan/supplies.h"
#include "setup/index_facts.h"
#include "setup/index_survey.h"
#include "setup/release_dates.h"
#include "setup/wheel_finder.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

constexpr int k_most_attempts = 24;
// How many releases of torch are passed over because they force an outdated package.
constexpr int k_most_skipped_releases = 4;

class Resolver {
public:
  Resolver(const SetupInputs& inputs, plan::IndexFacts facts, const install::Uv& uv, install::Draft& draft,
           const catalog::Catalog& catalog, bool shows_progress)
      : m_inputs(inputs),
        m_uv(uv),
        m_draft(draft),
        m_catalog(catalog),
        m_shows_progress(shows_progress),
        m_facts(std::move(facts)),
        m_aids{.torch_index = inputs.torch_index, .build_imports = inputs.settings.build_imports},
        m_wheels(inputs, m_outcome.report),
        m_dates(inputs, draft) {}

  ResolverOutcome run() {
    say("Asking the package indexes (a source package may run its build code in a temporary folder)");
    if (rank() && probe_indexes() && survey() && explore()) {
      try_stacks();
    }
    if (!m_outcome.resolution && m_fallback && os::interruption() == 0) {
      m_outcome.resolution = m_fallback;
      append(m_outcome.report.findings, m_fallback_findings);
    }
    if (!m_outcome.resolution && m_outcome.report.count(report::Severity::error) == 0) {
      give_up();
    }
    m_outcome.problem = m_problem;
    return std::move(m_outcome);
  }

private:
  void say(const std::string& line) const {
    if (m_shows_progress) {
      os::print_progress(line);
    }
  }

  // Finds the best stack from all that is known so far.
  bool rank() {
    m_facts.cutoff_day = m_dates.cutoff_day();
    m_problem = std::make_shared<const plan::PlanProblem>(m_inputs.request, m_facts, m_catalog);
    m_ranked = plan::rank_stacks(*m_problem);
    return !m_ranked.empty();
  }

  std::string index_of(const plan::Stack& stack) const {
    return join_path(m_inputs.torch_index, stack.build->tag());
  }

  void warn_unreachable(const std::string& index, Strings said) {
    said.erase(said.begin() + 1, said.end() - (said.size() > 1 ? 1 : 0));
    if (!any(m_outcome.report.findings, [&](const report::Finding& f) { return f.subject == index; })) {
      m_outcome.report.add({cause::index_unreachable, report::Severity::warning, index,
                            "This package index cannot be reached, so the plan does without it.", said});
    }
    m_held_back = index + " cannot be reached";
  }

  // Doing without one of the project's own indexes could bring in a stranger's package of the same name.
  bool stop_at_unreachable(const install::UvFailure& failure) {
    const std::string source = source_of_url(failure.url, m_inputs);
    std::erase_if(m_outcome.report.findings, [&](const report::Finding& f) { return f.subject == source; });
    report::Finding finding{cause::index_unreachable, report::Severity::error, source,
                            "The project needs this source of packages, and it cannot be reached.",
                            failure.evidence};
    if (contains(join(failure.evidence, " "), "401 Unauthorized")) {
      finding.summary = "The project needs this source of packages, and it asks for a valid password.";
      finding.values[fix::password] = {};
    }
    m_outcome.report.add(std::move(finding));
    return false;
  }

  // Whether the probe failed at another index than the one that it asked, such as one in the user's own
  // settings.
  static bool failed_elsewhere(const install::UvFailure& answer, const std::string& asked) {
    return answer.kind == install::UvFailure::Kind::unreachable && !answer.url.empty() &&
           formats::origin_of(answer.url) != formats::origin_of(asked);
  }

  bool judge_torch_index(const plan::Stack& stack, const install::UvFailure& answer) {
    const std::string index = index_of(stack);
    m_probed.push_back(index);
    if (answer.lacks_torch_version) {
      return true;
    }
    if (failed_elsewhere(answer, index)) {
      return stop_at_unreachable(answer);
    }
    // A refusal may concern one CUDA build alone; a failed connection concerns them all.
    const bool refused = answer.kind == install::UvFailure::Kind::conflict;
    if (!any(m_outcome.report.findings,
             [&](const report::Finding& f) { return f.subject.starts_with(m_inputs.torch_index); })) {
      warn_unreachable(refused ? index : m_inputs.torch_index, answer.evidence);
    }
    m_facts.failed_stacks.push_back({.cuda = refused ? std::optional(stack.build->cuda) : std::nullopt,
                                     .source = plan::TorchSource::torch_index});
    for (const auto& [name, source] : m_problem->stacks.wheel_source) {
      if (!refused && contains(source.url, "{torch_index}")) {
        m_facts.unreachable_sources.insert(name);
      }
    }
    return true;
  }

  bool probe_indexes() {
    const plan::Stack best = m_ranked.front();
    const bool asks_torch_index = best.source == plan::TorchSource::torch_index;
    const auto answers = m_draft.probe(true, asks_torch_index ? Strings{index_of(best)} : Strings());
    if (failed_elsewhere(answers.front(), m_inputs.indexes.default_url)) {
      return stop_at_unreachable(answers.front());
    }
    if (asks_torch_index && !judge_torch_index(best, answers.back())) {
      return false;
    }
    if (answers.front().kind == install::UvFailure::Kind::unreachable) {
      m_aids.is_default_index_down = true;
      warn_unreachable(m_inputs.indexes.default_url, answers.front().evidence);
      m_facts.failed_stacks.push_back({.source = plan::TorchSource::default_index});
    }
    return rank();
  }

  // Learns the versions, dates and wheels of the named packages, which decide the Python and the project's
  // time.
  bool survey() {
    const Strings named = requirements_from_indexes(m_inputs, *m_problem);
    install::Resolved best;
    if (!named.empty() && !m_aids.is_default_index_down) {
      best = m_draft.best_releases(named, {m_ranked.front().python.series}).front();
    }
    if (!best && best.error().kind == install::UvFailure::Kind::unreachable) {
      return stop_at_unreachable(best.error());
    }
    if (!m_inputs.request.fixed_python &&
        (best ? !without_wheels(*best, *m_problem).empty() : best.error().concerns_python)) {
      const auto answers = compare_pythons(named, *m_problem, m_draft, m_facts);
      const bool does_any_resolve = any(answers, [](const auto& entry) { return entry.second.has_value(); });
      for (const auto& [series, answer] : answers) {
        if (does_any_resolve && !answer) {
          m_facts.failed_stacks.push_back({.python = series});
        }
      }
      best = rank() && answers.contains(m_ranked.front().python.series)
                 ? answers.at(m_ranked.front().python.series)
                 : best;
    }
    const std::vector<project::LockedPackage> found = best.value_or(std::vector<project::LockedPackage>());
    learn_packages(found, nullptr, *m_problem, m_facts);
    m_dates.start(found, *m_problem);
    return rank();
  }

  // Returns whether another Python is now the best.
  bool prefer_python_with_wheels(const std::vector<project::LockedPackage>& lacking,
                                 const std::string& series) {
    Strings pins;
    for (const project::LockedPackage& package : lacking) {
      if (!m_facts.without_wheels[series].contains(package.name)) {
        pins.push_back(fmt::format("{}=={}", package.name, package.version));
      }
    }
    if (pins.empty() || m_inputs.request.fixed_python) {
      return false;
    }
    compare_pythons(pins, *m_problem, m_draft, m_facts);
    return rank() && m_ranked.front().python.series != series;
  }

  // Returns whether something was learnt that lets the package be built, or spares its build.
  bool mend_build(const install::UvFailure& failure, const plan::Stack& stack) {
    const std::string& module = failure.missing_module;
    Strings& imports = m_aids.build_imports[failure.package];
    if (module == "torch") {
      add_once(imports, module);
      add_once(m_facts.built_with_torch, failure.package);
      return m_aids.unasked.emplace(failure.package, failure.version.empty() ? "0" : "").second;
    }
    if (!failure.version.empty() && !m_inputs.request.fixed_python &&
        has_wheel_for_other_python({failure.package, failure.version}, stack.python.series)) {
      m_facts.failed_stacks.push_back({.python = stack.python.series});
      return true;
    }
    if (!m_problem->stacks.build_tools.contains(module) || has(imports, module)) {
      return false;
    }
    imports.push_back(module);
    return true;
  }

  bool has_wheel_for_other_python(const project::LockedPackage& package, const std::string& series) {
    const auto answers =
        compare_pythons({fmt::format("{}=={}", package.name, package.version)}, *m_problem, m_draft, m_facts);
    return any(answers, [&](const auto& entry) {
      return entry.first != series && !m_facts.without_wheels[entry.first].contains(package.name);
    });
  }

  // Resolves with torch left free. Pinning it first would make the resolver fall back to ancient releases of
  // a package that wants an older torch.
  bool explore() {
    const auto is_other = [&](const formats::Requirement& r) {
      return !plan::is_torch_or_companion(r.name, m_catalog);
    };
    if (m_aids.is_default_index_down || !any(m_inputs.request.requirements, is_other)) {
      return true;
    }
    for (int attempt = 0; attempt < k_most_attempts && rank(); ++attempt) {
      // Wheels may yet rule the best stack out, so the limit is the newest torch of any.
      plan::Stack newest = m_ranked.front();
      for (const plan::Stack& stack : m_ranked) {
        if (stack.python.series == newest.python.series && formats::is_older(newest.version, stack.version)) {
          newest = stack;
        }
      }
      const install::Resolved resolved =
          m_dates.resolve(newest, *m_problem, m_aids, install::Purpose::exploring);
      if (resolved &&
          !prefer_python_with_wheels(without_wheels(*resolved, *m_problem), newest.python.series)) {
        const auto packages = m_dates.lift_outdated(*resolved, newest, *m_problem, m_aids);
        if (m_dates.date_by_held_packages(packages, *m_problem)) {
          continue;
        }
        learn_from_exploring(packages, newest);
        break;
      }
      if (!resolved && !(resolved.error().kind == install::UvFailure::Kind::build &&
                         mend_build(resolved.error(), newest))) {
        return resolved.error().kind != install::UvFailure::Kind::unreachable ||
               stop_at_unreachable(resolved.error());
      }
    }
    return true;
  }

  void learn_from_exploring(const std::vector<project::LockedPackage>& packages, const plan::Stack& newest) {
    const auto* torch =
        first(packages, [](const project::LockedPackage& package) { return package.name == "torch"; });
    if (torch != nullptr && formats::is_older(split_once(torch->version, "+").first, newest.version) &&
        !m_ranked.front().is_one_of(m_inputs.request.kept_torch)) {
      m_held_back = "the other packages allow no newer one";
      m_facts.newest_torch = split_once(torch->version, "+").first;
    }
    learn_packages(packages, nullptr, *m_problem, m_facts);
    for (const project::LockedPackage& package : packages) {
      const auto known = m_problem->stacks.extension.find(package.name);
      if (known != m_problem->stacks.extension.end() && known->second.build &&
          known->second.siblings.empty() && !known->second.unlisted && package.is_from_index &&
          !package.wheels.empty()) {
        m_facts.default_wheels[package.name] = package.wheels.front().url;
      }
    }
    m_outdated_anyway = m_dates.outdated(packages, *m_problem).size();
  }

  // Returns whether the search goes on.
  bool handle_failure(const install::UvFailure& failure, const plan::Stack& stack) {
    if (failure.kind == install::UvFailure::Kind::unreachable) {
      return stop_at_unreachable(failure);
    }
    if (failure.kind == install::UvFailure::Kind::conflict) {
      m_conflict = m_conflict.value_or(failure);
      if (m_held_back.empty()) {
        m_held_back = fmt::format("{} does not resolve with the other packages", stack.full_version());
      }
      rule_out(stack, failure, *m_problem, m_facts);
      return true;
    }
    if (failure.kind == install::UvFailure::Kind::build && mend_build(failure, stack)) {
      return true;
    }
    m_outcome.suspects = failure.packages;
    if (failure.kind == install::UvFailure::Kind::build) {
      m_outcome.report.add({cause::install_failed, report::Severity::error, failure.package,
                            "It has no wheel for this target, and its build code fails.", failure.evidence});
    } else {
      m_outcome.report.add(
          {failure.kind == install::UvFailure::Kind::disk_full ? cause::disk_full : cause::install_failed,
           report::Severity::error, "uv", "uv failed while resolving the packages.", failure.evidence});
    }
    return false;
  }

  // One of the project's indexes may have another build of torch than PyPI. Returns whether that build suits.
  bool match_resolved_build(const std::vector<project::LockedPackage>& packages, plan::Stack& stack) {
    const auto* torch =
        first(packages, [](const project::LockedPackage& package) { return package.name == "torch"; });
    const std::string tag(torch == nullptr ? ""
                                           : split_once(split_once(torch->version, "+").second, ".").first);
    if (tag == stack.build->tag() ||
        (!project::cuda_of_tag(tag) && !matches_any({"cpu", "rocm*", "xpu"}, tag))) {
      return true;
    }
    plan::Stack other = stack;
    other.build = first(stack.release->builds, [&](const catalog::TorchBuild& b) {
      return b.platform == stack.build->platform && b.tag() == tag;
    });
    const auto is_real = [](plan::Obstacle obstacle) { return obstacle != plan::Obstacle::source; };
    if (other.build != nullptr && stack.supplies.empty() &&
        !any(plan::obstacles_of(other, *m_problem), is_real)) {
      other.toolkit = plan::choose_toolkit(other, *m_problem);
      stack = other;
      return true;
    }
    m_conflict = m_conflict.value_or(
        install::UvFailure{.evidence = {fmt::format(
                               "the indexes give torch {}, which does not suit the target", torch->version)},
                           .packages = {"torch"}});
    m_facts.failed_stacks.push_back({.torch = stack.version, .source = stack.source});
    return false;
  }

  // Returns whether the search goes on.
  bool handle_success(const std::vector<project::LockedPackage>& packages, plan::Stack stack) {
    if (learn_packages(packages, &stack, *m_problem, m_facts) || !match_resolved_build(packages, stack)) {
      return true;
    }
    const install::HashVerdict hashes = install::judge_hashes(m_inputs.project, packages, stack.python.series,
                                                              m_inputs.request.target, false);
    if (!hashes.problems.empty()) {
      m_outcome.report.add({cause::hash_mismatch, report::Severity::error, "the project's hashes",
                            "The index offers other files than the project allows.", hashes.problems});
      return false;
    }
    m_aids.chosen_files.insert(hashes.chosen_files.begin(), hashes.chosen_files.end());
    const auto outdated = m_dates.outdated(packages, *m_problem);
    auto findings = mapped(
        outdated, [&](const project::LockedPackage& old) { return m_dates.describe_outdated(old, stack); });
    Resolution resolution = conclude(stack, packages);
    if (outdated.size() <= m_outdated_anyway) {
      append(m_outcome.report.findings, std::move(findings));
      m_wheels.ask_repositories(stack, *m_problem, m_uv);
      m_outcome.resolution = std::move(resolution);
      return false;
    }
    if (!m_fallback) {
      m_fallback = std::move(resolution);
      m_fallback_findings = std::move(findings);
    }
    m_held_back =
        fmt::format("beside {}, only an outdated {} resolves", stack.version, outdated.front().name);
    m_facts.failed_stacks.push_back({.torch = stack.version});
    return ++m_skipped_releases <= k_most_skipped_releases;
  }

  void try_stacks() {
    bool goes_on = true;
    for (int attempt = 0; goes_on && attempt < k_most_attempts && os::interruption() == 0 && rank();) {
      plan::Stack stack = m_ranked.front();
      if (plan::refuse_packages(*m_problem, m_outcome.report)) {
        return;
      }
      if (stack.source == plan::TorchSource::torch_index && !has(m_probed, index_of(stack))) {
        goes_on = judge_torch_index(stack, m_draft.probe(false, {index_of(stack)}).front());
      } else if (m_wheels.confirm(stack, *m_problem, m_facts)) {
        ++attempt;
        say(fmt::format("Resolving with Python {} and torch {}", stack.python.series, stack.full_version()));
        const install::Resolved resolved =
            m_dates.resolve(stack, *m_problem, m_aids, install::Purpose::resolving);
        goes_on = resolved ? handle_success(*resolved, stack) : handle_failure(resolved.error(), stack);
      }
    }
  }

  Resolution conclude(const plan::Stack& stack, const std::vector<project::LockedPackage>& packages) const {
    plan::IndexFacts facts = m_facts;
    install::ResolverAids aids = m_aids;
    const auto is_unplanned = [&](const std::string& name) {
      return !any(packages, [&](const project::LockedPackage& package) { return package.name == name; });
    };
    std::erase_if(facts.built_with_torch, is_unplanned);
    std::erase_if(aids.build_imports,
                  [&](const auto& entry) { return entry.second.empty() || is_unplanned(entry.first); });
    const catalog::DateKnowledge& known = m_problem->stacks.dates;
    for (const project::LockedPackage& package : packages) {
      if (formats::is_older(stack.version, known.torch_wheels_agree_from) && package.is_from_index &&
          known.comes_with_torch(package.name)) {
        aids.torch_dependencies.push_back(fmt::format("{}=={}", package.name, package.version));
      }
    }
    facts.cutoff_day = m_dates.has_decided_any() || plan::days_past_cutoff(m_ranked.back(), facts) > 0
                           ? m_dates.cutoff_day()
                           : std::nullopt;
    const auto problem =
        std::make_shared<const plan::PlanProblem>(m_inputs.request, std::move(facts), m_catalog);
    Resolution resolution =
        describe_resolution(m_inputs, problem, stack, planned_packages(packages, m_inputs, m_aids));
    resolution.held_back = m_held_back;
    resolution.aids = std::move(aids);
    // A lock for the target alone takes the plan exactly. Another takes only what it would not choose itself.
    const bool takes_all =
        m_inputs.managed.is_for_target_alone() &&
        (m_dates.has_decided_any() || (!m_inputs.project.is_uv_project && !m_inputs.project.locked.empty()));
    for (const project::LockedPackage& package : packages) {
      if (package.is_from_index && !plan::is_torch_or_companion(package.name, m_catalog) &&
          (takes_all || m_inputs.settings.newest || m_dates.has_decided(package.name))) {
        resolution.decided_versions[package.name] = package.version;
      }
    }
    return resolution;
  }

  void give_up() {
    report::Report& report = m_outcome.report;
    if (plan::refuse_packages(*m_problem, report)) {
      return;
    }
    plan::IndexFacts with_every_source = m_facts;
    with_every_source.unreachable_sources.clear();
    with_every_source.failed_stacks.clear();
    if (m_conflict) {
      m_outcome.suspects = m_conflict->packages;
      report.add(describe_conflict(*m_conflict, m_inputs));
    } else if (!report.has_finding(cause::index_unreachable) ||
               plan::rank_stacks(plan::PlanProblem(m_inputs.request, with_every_source, m_catalog)).empty()) {
      report.add(describe_refusal(*m_problem, m_inputs));
    } else {
      for (report::Finding& finding : report.findings) {
        finding.severity = report::Severity::error;
        finding.summary = "It cannot be reached, and no other source has what the target needs.";
      }
    }
  }

  const SetupInputs& m_inputs;
  const install::Uv& m_uv;
  install::Draft& m_draft;
  const catalog::Catalog& m_catalog;
  bool m_shows_progress;

  plan::IndexFacts m_facts;
  install::ResolverAids m_aids;
  std::shared_ptr<const plan::PlanProblem> m_problem;
  std::vector<plan::Stack> m_ranked;
  ResolverOutcome m_outcome;
  WheelFinder m_wheels;
  ReleaseDates m_dates;

  Strings m_probed;
  std::string m_held_back;
  std::optional<install::UvFailure> m_conflict;  // the first
  std::size_t m_outdated_anyway = 0;
  int m_skipped_releases = 0;
  // The first stack that resolved, but only with an outdated package.
  std::optional<Resolution> m_fallback;
  std::vector<report::Finding> m_fallback_findings;
};

}  // namespace

Result<ResolverOutcome> resolve_stack(const SetupInputs& inputs, plan::IndexFacts facts,
                                      const install::Uv* uv, const catalog::Catalog& catalog,
                                      bool shows_progress) {
  if (uv == nullptr) {
    return resolve_from_data(inputs, std::move(facts), catalog);
  }
  return install::Draft::create(inputs.project, inputs.preferred, inputs.request, *uv, catalog)
      .map([&](install::Draft draft) {
        return Resolver(inputs, std::move(facts), *uv, draft, catalog, shows_progress).run();
      });
}

}  // namespace gpuready::setup
