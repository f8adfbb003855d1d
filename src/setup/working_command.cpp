// A refusal is most useful with a command that works. This is a depth-first search over small changes to the
// request: each refusal suggests changes, and each change is planned for real. It loosens the pins that the
// refusal is about, and leaves a package out only if nothing else helps.
#include "setup/working_command.h"

#include <chrono>

#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

constexpr std::size_t k_max_trials = 16;
constexpr std::chrono::seconds k_search_timeout{120};
// Replaces a pin until the version that works is known. No real project writes this condition.
constexpr const char* k_any_version = ">=0";

struct RequestChange {
  std::map<std::string, std::string> versions;  // the new condition of each package
  std::set<std::string> without;
  std::set<std::string> ignored_sources;
  std::optional<std::string> python;

  RequestChange combined_with(RequestChange later) const {
    later.versions.insert(versions.begin(), versions.end());
    later.without.insert(without.begin(), without.end());
    later.ignored_sources.insert(ignored_sources.begin(), ignored_sources.end());
    if (!later.python) {
      later.python = python;
    }
    std::erase_if(later.versions, [&](const auto& entry) { return later.without.contains(entry.first); });
    return later;
  }
  Strings requirements() const {
    return mapped(versions, [](const auto& entry) { return entry.first + entry.second; });
  }
  bool operator==(const RequestChange& other) const = default;
};

// Changes both the parsed options and the command line that is shown.
SetupOptions apply_change(SetupOptions options, RequestChange change) {
  Strings& command = options.command_line;
  // A typed requirement is changed in its place, and keeps its extras.
  for (std::string& text : options.requirements) {
    if (auto typed = formats::Requirement::parse(text); typed && change.versions.contains(typed->name)) {
      typed->specifiers.clear();
      const std::string changed = typed->unconditional() + change.versions.extract(typed->name).mapped();
      std::replace(command.begin(), command.end(), text, changed);
      text = changed;
    }
  }
  append(options.requirements, change.requirements());
  append(command, change.requirements());
  const auto add_flag = [&](const char* flag, const std::set<std::string>& names, Strings& values) {
    if (!names.empty()) {
      values.push_back(join(Strings(names.begin(), names.end()), ","));
      append(command, {flag, values.back()});
    }
  };
  add_flag("--without", change.without, options.without);
  add_flag("--ignore-source", change.ignored_sources, options.ignored_sources);
  if (change.python) {
    if (const auto flag = std::find(command.begin(), command.end(), "--python"); command.end() - flag >= 2) {
      command.erase(flag, flag + 2);
    }
    append(command, {"--python", *change.python});
    options.python = change.python;
  }
  return options;
}

// Lists the single changes that may overcome one refusal.
class ChangeLister {
public:
  ChangeLister(const SetupOptions& options, const PlanAttempt& refused)
      : m_options(options),
        m_outcome(refused.outcome),
        m_problem(*refused.outcome.problem),
        m_declared(refused.inputs.project.all()) {}

  // The smallest changes come first.
  std::vector<RequestChange> list() const {
    const plan::Refusal& refusal = m_outcome.refusal;
    std::set<std::string> blamed = m_outcome.failed_packages;
    blamed.insert(refusal.limiting_packages.begin(), refusal.limiting_packages.end());
    std::vector<RequestChange> changes;
    if (refusal.working_python) {
      changes.push_back({.python = refusal.working_python});
    }
    if (m_problem.request.project_torch && (refusal.is_version_conflict || blamed.contains("torch"))) {
      changes.push_back(ignore_torch_source());
    }
    for (const std::string& name : blamed) {
      if (is_pinned(name) && !is_torch(name)) {
        changes.push_back({.versions = {{name, k_any_version}}});
      }
    }
    if (!refusal.is_version_conflict) {
      if (any(blamed, [&](const std::string& name) { return is_torch(name) && is_pinned(name); })) {
        changes.push_back(unpin_torch());
      }
    } else if (const auto nearest = plan::nearest_stack(m_problem)) {
      // The nearest build may be on an index that cannot be reached, so any other is tried too.
      append(changes, {move_torch_to(*nearest), unpin_torch()});
    }
    Strings removable = refusal.unsupported_packages;
    removable.insert(removable.end(), blamed.begin(), blamed.end());
    for (const std::string& name : removable) {
      if (can_leave_out(name)) {
        changes.push_back({.without = {name}});
      }
    }
    return changes;
  }

private:
  bool is_torch(const std::string& name) const {
    return plan::is_torch_or_companion(name, m_problem.catalog);
  }

  bool is_pinned(const std::string& name) const {
    return any(m_declared.dependencies, [&](const project::Dependency& line) {
      return line.name == name && !line.specifiers.empty() && !line.unconditional().ends_with(k_any_version);
    });
  }

  bool can_leave_out(const std::string& name) const {
    const bool is_typed = any(m_options.requirements, [&](const std::string& text) {
      return project::requirement_name(text) == name;
    });
    const bool is_local = m_declared.sources.contains(name) && m_declared.sources.at(name).front().path;
    return name != "torch" && !is_local && !is_typed && has_name(m_declared.dependencies, name);
  }

  // Packages that are pinned together with torch, such as triton and NVIDIA's libraries, must move with it.
  RequestChange unpin_torch() const {
    const auto& dates = m_problem.stacks.dates;
    RequestChange change;
    for (const project::Dependency& line : m_declared.dependencies) {
      if (matches_any(dates.brought_by_torch, line.name) && is_pinned(line.name)) {
        change.without.insert(line.name);
      } else if ((is_torch(line.name) || has(dates.pinned_by_torch, line.name)) && is_pinned(line.name)) {
        change.versions[line.name] = k_any_version;
      }
    }
    return change;
  }

  RequestChange move_torch_to(const plan::Stack& stack) const {
    RequestChange change = unpin_torch();
    for (auto& [name, condition] : change.versions) {
      if (name == "torch" || stack.release->companions.contains(name)) {
        condition = "==" + mapped_or(stack.release->companions, name, stack.version);
      }
    }
    return change;
  }

  RequestChange ignore_torch_source() const {
    RequestChange change{.ignored_sources = {"torch"}};
    for (const project::Dependency& line : m_declared.dependencies) {
      if (is_torch(line.name) && (m_declared.sources.contains(line.name) || !line.url.empty())) {
        change.ignored_sources.insert(line.name);
      }
    }
    return change;
  }

  const SetupOptions& m_options;
  const ResolverOutcome& m_outcome;
  const plan::PlanProblem& m_problem;
  project::Declarations m_declared;
};

class ChangeSearch {
public:
  ChangeSearch(const SetupOptions& options, const TryPlan& try_plan)
      : m_options(options), m_try_plan(try_plan) {}

  // Tries each single change, and goes deeper from each that leads to a different refusal.
  std::optional<RequestChange> search(const RequestChange& so_far, const PlanAttempt& refused) {
    if (!refused.outcome.problem) {
      return std::nullopt;
    }
    for (const RequestChange& step : ChangeLister(m_options, refused).list()) {
      const RequestChange change = so_far.combined_with(step);
      if (change == so_far || has(m_tried, change) || m_tried.size() >= k_max_trials ||
          std::chrono::steady_clock::now() > m_deadline || os::interruption() != 0) {
        continue;
      }
      m_tried.push_back(change);
      const auto attempt = m_try_plan(apply_change(m_options, change));
      if (!attempt) {
        continue;
      }
      if (attempt->outcome.resolution) {
        return with_exact_versions(change, attempt->outcome.resolution->plan);
      }
      if (attempt->outcome.failed_packages != refused.outcome.failed_packages) {
        if (auto found = search(change, *attempt)) {
          return found;
        }
      } else if (attempt->outcome.failed_packages.empty() && !step.ignored_sources.empty()) {
        return search(change, *attempt);
      }
    }
    return std::nullopt;
  }

private:
  // Pins the loosened packages at the versions in `plan`, if that resolves too.
  RequestChange with_exact_versions(const RequestChange& loose, const plan::Plan& plan) const {
    RequestChange exact = loose;
    for (const plan::PlannedPackage& package : plan.packages) {
      if (exact.versions.contains(package.name) && !package.version.empty()) {
        exact.versions[package.name] = "==" + plan::public_version(package.version);
      }
    }
    if (exact == loose) {
      return loose;
    }
    const auto attempt = m_try_plan(apply_change(m_options, exact));
    return attempt && attempt->outcome.resolution ? exact : loose;
  }

  const SetupOptions& m_options;
  const TryPlan& m_try_plan;
  std::vector<RequestChange> m_tried;
  std::chrono::steady_clock::time_point m_deadline = std::chrono::steady_clock::now() + k_search_timeout;
};

}  // namespace

std::optional<report::Fix> find_working_command(const SetupOptions& options, const PlanAttempt& refused,
                                                const TryPlan& try_plan) {
  const auto change = ChangeSearch(options, try_plan).search({}, refused);
  if (!change) {
    return std::nullopt;
  }
  Strings sentences{tr("This command changes only a little.")};
  if (!change->versions.empty()) {
    sentences.push_back(tr("It asks for {requirements}.", format_list(change->requirements(), 20)));
  }
  if (!change->without.empty()) {
    sentences.push_back(tr("It leaves out {packages}.",
                           format_list(Strings(change->without.begin(), change->without.end()))));
  }
  if (!change->ignored_sources.empty()) {
    sentences.push_back(tr("It takes torch from where the plan chooses."));
  }
  if (change->python) {
    sentences.push_back(tr("It uses Python {version}.", *change->python));
  }
  sentences.push_back(options.mode == SetupMode::offline ? tr("It suits the target:") : tr("It resolves:"));
  Strings command = apply_change(options, *change).command_line;
  std::erase_if(command, [](const std::string& word) { return word == "--json" || word == "--markdown"; });
  return report::Fix{join_sentences(sentences),
                     report::shell_text({report::Action::setup, mapped(command, without_credentials)})};
}

}  // namespace gpuready::setup
