#include "setup/alternatives.h"

#include <chrono>

#include "catalog/cause_ids.h"
#include "plan/refusal.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

constexpr int k_most_trials = 16;
constexpr std::chrono::seconds k_search_time{120};
// No project's own line has it, so it marks a package whose version is yet to be found.
constexpr std::string_view k_any_version = ">=0";

struct Change {
  std::map<std::string, std::string> versions;  // a package, and the condition to ask for
  std::set<std::string> without;
  std::set<std::string> ignored_sources;
  std::optional<std::string> python;

  Change joined_with(Change more) const {
    more.versions.insert(versions.begin(), versions.end());
    more.without.insert(without.begin(), without.end());
    more.ignored_sources.insert(ignored_sources.begin(), ignored_sources.end());
    more.python = more.python ? more.python : python;
    std::erase_if(more.versions, [&](const auto& entry) { return more.without.contains(entry.first); });
    return more;
  }
  bool operator==(const Change& other) const = default;
};

// The words that the change adds to the command, each flag with its value.
Strings words_of(const Change& change) {
  Strings added = mapped(change.versions, [](const auto& entry) { return entry.first + entry.second; });
  for (const auto& [flag, names] :
       {std::pair("--without", &change.without), std::pair("--ignore-source", &change.ignored_sources)}) {
    if (!names->empty()) {
      append(added, {flag, join(Strings(names->begin(), names->end()), ",")});
    }
  }
  if (change.python) {
    append(added, {"--python", *change.python});
  }
  return added;
}

SetupOptions with_change(SetupOptions options, Change change) {
  // A typed requirement is changed where it stands, and keeps its extras.
  for (std::string& text : options.requirements) {
    auto typed = formats::Requirement::parse(text);
    if (const auto version =
            typed ? change.versions.extract(typed->name) : decltype(change.versions)::node_type()) {
      typed->specifiers.clear();
      const std::string changed = typed->unconditional() + version.mapped();
      std::replace(options.command_line.begin(), options.command_line.end(), text, changed);
      text = changed;
    }
  }
  Strings& command = options.command_line;
  if (const auto flag = std::find(command.begin(), command.end(), "--python");
      change.python && flag + 1 < command.end()) {
    command.erase(flag, flag + 2);
  }
  append(command, words_of(change));
  append(options.requirements, words_of({change.versions}));
  append(options.without, Strings(change.without.begin(), change.without.end()));
  append(options.ignored_sources, Strings(change.ignored_sources.begin(), change.ignored_sources.end()));
  options.python = change.python ? change.python : options.python;
  return options;
}

class Candidates {
public:
  Candidates(const SetupOptions& options, const PlanAttempt& refused)
      : m_options(options),
        m_outcome(refused.outcome),
        m_problem(*refused.outcome.problem),
        m_declared(refused.inputs.project.all()) {}

  // The smallest changes come first.
  std::vector<Change> list() {
    std::set<std::string> suspects = m_outcome.suspects;
    for (const report::Finding& finding : m_outcome.report.findings) {
      if (finding.severity == report::Severity::error && finding.id == cause::gpu_arch_unsupported) {
        leave_out(finding.subject);
      }
      if (const auto python = finding.values.find(fix::python); python != finding.values.end()) {
        m_first.push_back({.python = python->second.front()});
      }
      for (const report::FixKey key : {fix::unpinned, fix::package}) {
        if (const auto named = finding.values.find(key); named != finding.values.end()) {
          suspects.insert(named->second.front());
        }
      }
    }
    const bool is_refused_by_data =
        m_outcome.suspects.empty() && m_outcome.report.has_finding(cause::no_solution);
    if (m_problem.request.own_torch && (is_refused_by_data || suspects.contains("torch"))) {
      ignore_torch_source();
    }
    for (const std::string& name : suspects) {
      if (is_pinned(name) && !plan::is_torch_or_companion(name, m_problem.catalog)) {
        m_first.push_back({{{name, std::string(k_any_version)}}});
      }
    }
    if (is_refused_by_data) {
      move_torch();
    } else if (any(suspects, [&](const std::string& name) {
                 return plan::is_torch_or_companion(name, m_problem.catalog) && is_pinned(name);
               })) {
      m_first.push_back(for_torch(nullptr));
    }
    std::for_each(suspects.begin(), suspects.end(), [&](const std::string& name) { leave_out(name); });
    append(m_first, m_last);
    return m_first;
  }

private:
  bool is_pinned(const std::string& name) const {
    return any(m_declared.dependencies, [&](const project::Dependency& line) {
      return line.name == name && !line.specifiers.empty() && !line.unconditional().ends_with(k_any_version);
    });
  }

  void leave_out(const std::string& name) {
    const auto names_it = [&](const std::string& text) {
      return formats::Requirement::parse(text).value_or(formats::Requirement()).name == name;
    };
    const bool is_local = m_declared.sources.contains(name) && m_declared.sources.at(name).front().path;
    if (name != "torch" && !is_local && !any(m_options.requirements, names_it) &&
        any(m_declared.dependencies, [&](const project::Dependency& line) { return line.name == name; })) {
      m_last.push_back({.without = {name}});
    }
  }

  // All that is pinned together with torch moves with it, to the versions of `stack` if there is one.
  Change for_torch(const plan::Stack* stack) const {
    const catalog::DateKnowledge& known = m_problem.stacks.dates;
    Change change;
    for (const project::Dependency& line : m_declared.dependencies) {
      if (!is_pinned(line.name)) {
        continue;
      }
      if (matches_any(known.brought_by_torch, line.name)) {
        change.without.insert(line.name);
      } else if (stack != nullptr && line.name == "torch") {
        change.versions[line.name] = "==" + stack->version;
      } else if (stack != nullptr && stack->release->companions.contains(line.name)) {
        change.versions[line.name] = "==" + stack->release->companions.at(line.name);
      } else if (plan::is_torch_or_companion(line.name, m_problem.catalog) ||
                 has(known.pinned_by_torch, line.name)) {
        change.versions[line.name] = k_any_version;
      }
    }
    return change;
  }

  void ignore_torch_source() {
    Change change{.ignored_sources = {"torch"}};
    for (const project::Dependency& line : m_declared.dependencies) {
      if (plan::is_torch_or_companion(line.name, m_problem.catalog) &&
          (m_declared.sources.contains(line.name) || !line.url.empty())) {
        change.ignored_sources.insert(line.name);
      }
    }
    m_first.push_back(change);
  }

  void move_torch() {
    if (const auto nearest = plan::nearest_stack(m_problem)) {
      m_first.push_back(for_torch(&*nearest));
      // That build may be on an index that cannot be reached.
      m_first.push_back(for_torch(nullptr));
    }
  }

  const SetupOptions& m_options;
  const ResolverOutcome& m_outcome;
  const plan::PlanProblem& m_problem;
  project::Declarations m_declared;
  std::vector<Change> m_first;
  std::vector<Change> m_last;
};

class ChangeSearch {
public:
  using TryPlan = std::function<Result<PlanAttempt>(const SetupOptions&)>;

  ChangeSearch(const SetupOptions& options, const TryPlan& try_plan)
      : m_options(options), m_try_plan(try_plan) {}

  // Tries each single change, and then goes on from each that led to another refusal.
  std::optional<Change> search(const Change& so_far, const PlanAttempt& refused) {
    for (const Change& step :
         refused.outcome.problem ? Candidates(m_options, refused).list() : std::vector<Change>()) {
      const Change change = so_far.joined_with(step);
      if (change == so_far || has(m_tried, change) || m_tried.size() >= k_most_trials ||
          std::chrono::steady_clock::now() > m_deadline || os::interruption() != 0) {
        continue;
      }
      m_tried.push_back(change);
      const auto attempt = m_try_plan(with_change(m_options, change));
      if (attempt && attempt->outcome.resolution) {
        return with_exact_versions(change, attempt->outcome.resolution->plan);
      }
      if (attempt && attempt->outcome.suspects != refused.outcome.suspects) {
        if (auto found = search(change, *attempt)) {
          return found;
        }
      } else if (attempt && attempt->outcome.suspects.empty() && !step.ignored_sources.empty()) {
        return search(change, *attempt);
      }
    }
    return std::nullopt;
  }

private:
  Change with_exact_versions(const Change& loose, const plan::Plan& plan) const {
    Change exact = loose;
    for (const plan::PlannedPackage& package : plan.packages) {
      if (exact.versions.contains(package.name) && !package.version.empty()) {
        exact.versions[package.name] = fmt::format("=={}", split_once(package.version, "+").first);
      }
    }
    if (exact == loose) {
      return loose;
    }
    const auto attempt = m_try_plan(with_change(m_options, exact));
    return attempt && attempt->outcome.resolution ? exact : loose;
  }

  const SetupOptions& m_options;
  const TryPlan& m_try_plan;
  std::vector<Change> m_tried;
  std::chrono::steady_clock::time_point m_deadline = std::chrono::steady_clock::now() + k_search_time;
};

}  // namespace

std::optional<report::Fix> find_working_command(
    const SetupOptions& options, const PlanAttempt& refused,
    const std::function<Result<PlanAttempt>(const SetupOptions&)>& try_plan) {
  const auto change = ChangeSearch(options, try_plan).search({}, refused);
  if (!change) {
    return std::nullopt;
  }
  Strings steps;
  if (!change->versions.empty()) {
    steps.push_back("asks for " + format_list(words_of({change->versions}), 20));
  }
  if (!change->without.empty()) {
    steps.push_back("leaves out " + format_list(Strings(change->without.begin(), change->without.end())));
  }
  if (!change->ignored_sources.empty()) {
    steps.emplace_back("takes torch from where the plan chooses");
  }
  if (change->python) {
    steps.push_back("uses Python " + *change->python);
  }
  Strings command = with_change(options, *change).command_line;
  std::erase_if(command, [](const std::string& word) { return word == "--json" || word == "--markdown"; });
  return report::Fix{
      fmt::format("This command {}, and keeps everything else. {}", join(steps, "; it "),
                  options.mode == SetupMode::offline ? "It suits the target:" : "It resolves:"),
      report::shell_text({report::Action::setup, mapped(command, without_credentials)})};
}

}  // namespace gpuready::setup
