#include "setup/release_dates.h"

#include "util/dates.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

constexpr int k_first_step_days = 60;
constexpr int k_two_years = 730;

bool has_upper_bound(const Requirement& requirement) {
  return any(requirement.specifiers, [](const Specifier& bound) {
    return !bound.comparison.starts_with('>') && bound.comparison != "!=";
  });
}

const LockedPackage* package_named(const std::vector<LockedPackage>& packages, const std::string& name) {
  return first(packages, [&](const LockedPackage& package) { return package.name == name; });
}

std::optional<int> torch_release_day(std::string_view version, const Catalog& catalog) {
  const auto release = catalog.torch.release.find(std::string(cut(version, "+").first));
  return release == catalog.torch.release.end() ? std::nullopt : parse_day(release->second.released);
}

// Of the newest torch that the project's conditions allow, if they hold it back at all.
std::optional<int> pinned_torch_day(const PlanProblem& problem) {
  std::optional<int> day;
  if (any(problem.needs.torch_conditions, has_upper_bound)) {
    const auto is_allowed = [&](const Stack& stack) {
      return !has(obstacles_of(stack, problem), Obstacle::requirement);
    };
    for (const Stack& stack : all_stacks(problem, is_allowed)) {
      day = std::max(day, parse_day(stack.release->released));
    }
  }
  return day;
}

// The day of the oldest among the packages whose version is another in `others`.
int oldest_changed_day(const std::vector<LockedPackage>& packages, const std::vector<LockedPackage>& others) {
  int oldest = std::numeric_limits<int>::max();
  for (const LockedPackage& package : packages) {
    if (const LockedPackage* other = package_named(others, package.name);
        other != nullptr && other->version != package.version) {
      oldest = std::min(oldest, package.release_day().value_or(oldest));
    }
  }
  return oldest;
}

}  // namespace

void ReleaseDates::start(const std::vector<LockedPackage>& best, const PlanProblem& problem) {
  for (const LockedPackage& package : best) {
    m_best[package.name] = package;
  }
  std::vector<Requirement> conditions = problem.request.requirements;
  append(conditions, problem.request.constraints);
  const auto& supported_days = problem.stacks.dates.supported_days;
  bool is_pin_locked = true;
  for (const Requirement& line : m_inputs.uses_release_dates ? conditions : std::vector<Requirement>()) {
    if (exact_version(line)) {
      m_exempt.insert(line.name);
    }
    if (!supported_days.contains(line.name) || !has_upper_bound(line)) {
      continue;
    }
    const auto known = m_best.find(line.name);
    const auto day = line.name == "torch"    ? pinned_torch_day(problem)
                     : known == m_best.end() ? std::nullopt
                                             : known->second.release_day();
    if (day && (!m_limits.cutoff_day || *day + supported_days.at(line.name) < m_limits.cutoff_day)) {
      m_limits.cutoff_day = *day + supported_days.at(line.name);
      const LockedPackage* locked = package_named(m_inputs.preferred, line.name);
      is_pin_locked = locked != nullptr && line.accepts(locked->version);
    }
  }
  // What is locked beside the same pin has been dated before, or was moved on purpose.
  for (const LockedPackage& package : is_pin_locked ? m_inputs.preferred : std::vector<LockedPackage>()) {
    m_exempt.insert(package.name);
  }
  m_has_had_cutoff = m_limits.cutoff_day.has_value();
  hold_back_later_ones(best, problem);
}

bool ReleaseDates::date_by_held_packages(const std::vector<LockedPackage>& packages,
                                         const PlanProblem& problem) {
  if (!m_inputs.uses_release_dates || std::exchange(m_has_had_cutoff, true)) {
    return false;
  }
  for (const auto& [name, days] : problem.stacks.dates.supported_days) {
    const LockedPackage* held = package_named(packages, name);
    const auto best = m_best.find(name);
    if (held != nullptr && held->release_day() && best != m_best.end() &&
        best->second.release_day() > *held->release_day() + days) {
      m_limits.cutoff_day =
          std::min(*held->release_day() + days, m_limits.cutoff_day.value_or(*held->release_day() + days));
    }
  }
  return hold_back_later_ones(packages, problem);
}

bool ReleaseDates::hold_back_later_ones(const std::vector<LockedPackage>& packages,
                                        const PlanProblem& problem) {
  const DateKnowledge& known = problem.stacks.dates;
  bool is_any_new = false;
  for (const LockedPackage& package : packages) {
    const std::string& name = package.name;
    // The plan chooses an extension's release by its wheels.
    const bool follows_torch = is_torch_or_companion(name, problem.catalog) || known.comes_with_torch(name) ||
                               problem.stacks.extension.contains(name);
    if (m_limits.cutoff_day && package.release_day() > m_limits.cutoff_day && package.is_from_index &&
        !m_exempt.contains(name) && !follows_torch && !has(known.always_newest, name)) {
      is_any_new |= m_limits.dated.insert(name).second;
      if (!package.wheels.empty()) {
        m_limits.with_wheels.insert(name);
      }
    }
  }
  return is_any_new;
}

// Returns whether a limit was lifted that says nothing about the project's time.
bool ReleaseDates::relax_for(const UvFailure& failure) {
  // Old releases of some packages were only ever published as source.
  std::size_t lifted = std::erase_if(
      m_limits.with_wheels, [&](const std::string& name) { return failure.without_wheels.contains(name); });
  // A dependency whose old releases have been deleted.
  for (const std::string& name : failure.without_releases) {
    if (!m_best.contains(name) && m_limits.dated.erase(name) > 0) {
      m_exempt.insert(name);
      ++lifted;
    }
  }
  return lifted > 0;
}

Resolved ReleaseDates::resolve(const Stack& stack, const PlanProblem& problem, const ResolverAids& aids,
                               Purpose purpose) {
  std::optional<int> last_day;
  // Holding its dependencies back must not push a named package that is old enough to a still older release.
  std::map<std::string, std::string> floors;
  for (int step = k_first_step_days; interruption() == 0;) {
    VersionLimits limits = m_limits;
    limits.floors.insert(floors.begin(), floors.end());
    Resolved resolved = m_draft.resolve(stack, problem, aids, purpose, limits);
    if (resolved ? !hold_back_later_ones(*resolved, problem)
                 : m_limits.dated.empty() || !resolved.error().missing_module.empty() ||
                       resolved.error().kind == UvFailure::Kind::unreachable) {
      return resolved;
    }
    for (const LockedPackage& package : resolved ? *resolved : std::vector<LockedPackage>()) {
      if (problem.stacks.dates.supported_days.contains(package.name) && m_best.contains(package.name) &&
          !m_limits.dated.contains(package.name)) {
        floors[package.name] = compose(">={}", cut(package.version, "+").first);
      }
    }
    if (resolved || relax_for(resolved.error())) {
      continue;
    }
    if (!last_day) {
      Resolved undated = m_draft.resolve(stack, problem, aids, purpose, {.floors = m_limits.floors});
      if (!undated) {
        return undated;
      }
      last_day = 0;
      for (const LockedPackage& package : *undated) {
        last_day = std::max(last_day, package.release_day());
      }
    }
    *m_limits.cutoff_day += std::exchange(step, step * 3 / 2);
    if (m_limits.cutoff_day > last_day) {
      m_limits = {.floors = m_limits.floors};
    }
  }
  return tl::unexpected(UvFailure{.evidence = {"interrupted"}});
}

std::vector<LockedPackage> ReleaseDates::outdated(const std::vector<LockedPackage>& packages,
                                                  const PlanProblem& problem) const {
  const LockedPackage* torch = package_named(packages, "torch");
  const auto torch_day = torch == nullptr ? std::nullopt : torch_release_day(torch->version, problem.catalog);
  return filtered(packages, [&](const LockedPackage& package) {
    const auto best = m_best.find(package.name);
    const auto day = package.release_day();
    if (!torch_day || !day || best == m_best.end() || !is_older(package.version, best->second.version) ||
        problem.stacks.extension.contains(package.name)) {
      return false;
    }
    const int reference = std::min(*torch_day, m_limits.cutoff_day.value_or(*torch_day));
    const bool is_held_by_date = m_limits.cutoff_day && best->second.release_day() > m_limits.cutoff_day;
    return !is_held_by_date && reference - *day > problem.stacks.dates.outdated_days;
  });
}

std::vector<LockedPackage> ReleaseDates::lift_outdated(std::vector<LockedPackage> packages,
                                                       const Stack& stack, const PlanProblem& problem,
                                                       const ResolverAids& aids) {
  for (const LockedPackage& old : outdated(packages, problem)) {
    for (const std::string& floor : {">=" + m_best.at(old.name).version, ">" + old.version}) {
      VersionLimits raised = m_limits;
      raised.floors[old.name] = cut(floor, "+").first;
      const Resolved lifted = m_draft.resolve(stack, problem, aids, Purpose::exploring, raised);
      if (lifted && oldest_changed_day(*lifted, packages) > oldest_changed_day(packages, *lifted)) {
        m_limits = std::move(raised);
        packages = *lifted;
        break;
      }
    }
  }
  return packages;
}

Finding ReleaseDates::describe_outdated(const LockedPackage& package, const Stack& stack) const {
  const LockedPackage& best = m_best.at(package.name);
  const int day = package.release_day().value_or(0);
  const int newer =
      std::min(best.release_day().value_or(day), parse_day(stack.release->released).value_or(day));
  return {"release-outdated",
          newer - day > k_two_years ? Severity::warning : Severity::note,
          compose("{} {}", package.name, package.version),
          compose("The other packages allow no release of it after this one of {}, while torch {} is of {}.",
                  day_text(day), stack.version, stack.release->released),
          {compose("the project itself allows {} {}", best.name, best.version)},
          {{"requirement", {compose("{}=={}", best.name, best.version)}}}};
}

}  // namespace gpuready
