#include "setup/release_dates.h"

#include "catalog/cause_ids.h"
#include "util/dates.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

constexpr int k_first_step_days = 60;
constexpr int k_two_years = 730;

bool has_upper_bound(const formats::Requirement& requirement) {
  return any(requirement.specifiers, [](const formats::Specifier& bound) {
    return !bound.comparison.starts_with('>') && bound.comparison != "!=";
  });
}

const project::LockedPackage* package_named(const std::vector<project::LockedPackage>& packages,
                                            const std::string& name) {
  return first(packages, [&](const project::LockedPackage& package) { return package.name == name; });
}

std::optional<int> torch_release_day(std::string_view version, const catalog::Catalog& catalog) {
  const auto release = catalog.torch.release.find(std::string(split_once(version, "+").first));
  return release == catalog.torch.release.end() ? std::nullopt : parse_day(release->second.released);
}

// Of the newest torch that the project's conditions allow, if they hold it back at all.
std::optional<int> pinned_torch_day(const plan::PlanProblem& problem) {
  std::optional<int> day;
  if (any(problem.needs.torch_conditions, has_upper_bound)) {
    const auto is_allowed = [&](const plan::Stack& stack) {
      return !has(plan::obstacles_of(stack, problem), plan::Obstacle::requirement);
    };
    for (const plan::Stack& stack : plan::all_stacks(problem, is_allowed)) {
      day = std::max(day, parse_day(stack.release->released));
    }
  }
  return day;
}

// The day of the oldest among the packages whose version is another in `others`.
int oldest_changed_day(const std::vector<project::LockedPackage>& packages,
                       const std::vector<project::LockedPackage>& others) {
  int oldest = std::numeric_limits<int>::max();
  for (const project::LockedPackage& package : packages) {
    if (const project::LockedPackage* other = package_named(others, package.name);
        other != nullptr && other->version != package.version) {
      oldest = std::min(oldest, package.release_day().value_or(oldest));
    }
  }
  return oldest;
}

}  // namespace

void ReleaseDates::start(const std::vector<project::LockedPackage>& best, const plan::PlanProblem& problem) {
  for (const project::LockedPackage& package : best) {
    m_best[package.name] = package;
  }
  std::vector<formats::Requirement> conditions = problem.request.requirements;
  append(conditions, problem.request.constraints);
  const auto& supported_days = problem.stacks.dates.supported_days;
  bool is_pin_locked = true;
  for (const formats::Requirement& line :
       m_inputs.uses_release_dates ? conditions : std::vector<formats::Requirement>()) {
    if (plan::exact_version(line)) {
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
      const project::LockedPackage* locked = package_named(m_inputs.preferred, line.name);
      is_pin_locked = locked != nullptr && line.accepts(locked->version);
    }
  }
  // What is locked beside the same pin has been dated before, or was moved on purpose.
  for (const project::LockedPackage& package :
       is_pin_locked ? m_inputs.preferred : std::vector<project::LockedPackage>()) {
    m_exempt.insert(package.name);
  }
  m_has_had_cutoff = m_limits.cutoff_day.has_value();
  hold_back_later_ones(best, problem);
}

bool ReleaseDates::date_by_held_packages(const std::vector<project::LockedPackage>& packages,
                                         const plan::PlanProblem& problem) {
  if (!m_inputs.uses_release_dates || std::exchange(m_has_had_cutoff, true)) {
    return false;
  }
  for (const auto& [name, days] : problem.stacks.dates.supported_days) {
    const project::LockedPackage* held = package_named(packages, name);
    const auto best = m_best.find(name);
    if (held != nullptr && held->release_day() && best != m_best.end() &&
        best->second.release_day() > *held->release_day() + days) {
      m_limits.cutoff_day =
          std::min(*held->release_day() + days, m_limits.cutoff_day.value_or(*held->release_day() + days));
    }
  }
  return hold_back_later_ones(packages, problem);
}

bool ReleaseDates::hold_back_later_ones(const std::vector<project::LockedPackage>& packages,
                                        const plan::PlanProblem& problem) {
  const catalog::DateKnowledge& known = problem.stacks.dates;
  bool is_any_new = false;
  for (const project::LockedPackage& package : packages) {
    const std::string& name = package.name;
    // The plan chooses an extension's release by its wheels.
    const bool follows_torch = plan::is_torch_or_companion(name, problem.catalog) ||
                               known.comes_with_torch(name) || problem.stacks.extension.contains(name);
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
bool ReleaseDates::relax_for(const install::UvFailure& failure) {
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

install::Resolved ReleaseDates::resolve(const plan::Stack& stack, const plan::PlanProblem& problem,
                                        const install::ResolverAids& aids, install::Purpose purpose) {
  std::optional<int> last_day;
  // Holding its dependencies back must not push a named package that is old enough to a still older release.
  std::map<std::string, std::string> floors;
  for (int step = k_first_step_days; os::interruption() == 0;) {
    install::VersionLimits limits = m_limits;
    limits.floors.insert(floors.begin(), floors.end());
    install::Resolved resolved = m_draft.resolve(stack, problem, aids, purpose, limits);
    if (resolved ? !hold_back_later_ones(*resolved, problem)
                 : m_limits.dated.empty() || !resolved.error().missing_module.empty() ||
                       resolved.error().kind == install::UvFailure::Kind::unreachable) {
      return resolved;
    }
    for (const project::LockedPackage& package :
         resolved ? *resolved : std::vector<project::LockedPackage>()) {
      if (problem.stacks.dates.supported_days.contains(package.name) && m_best.contains(package.name) &&
          !m_limits.dated.contains(package.name)) {
        floors[package.name] = fmt::format(">={}", split_once(package.version, "+").first);
      }
    }
    if (resolved || relax_for(resolved.error())) {
      continue;
    }
    if (!last_day) {
      install::Resolved undated = m_draft.resolve(stack, problem, aids, purpose, {.floors = m_limits.floors});
      if (!undated) {
        return undated;
      }
      last_day = 0;
      for (const project::LockedPackage& package : *undated) {
        last_day = std::max(last_day, package.release_day());
      }
    }
    *m_limits.cutoff_day += std::exchange(step, step * 3 / 2);
    if (m_limits.cutoff_day > last_day) {
      m_limits = {.floors = m_limits.floors};
    }
  }
  return tl::unexpected(install::UvFailure{.evidence = {"interrupted"}});
}

std::vector<project::LockedPackage> ReleaseDates::outdated(
    const std::vector<project::LockedPackage>& packages, const plan::PlanProblem& problem) const {
  const project::LockedPackage* torch = package_named(packages, "torch");
  const auto torch_day = torch == nullptr ? std::nullopt : torch_release_day(torch->version, problem.catalog);
  return filtered(packages, [&](const project::LockedPackage& package) {
    const auto best = m_best.find(package.name);
    const auto day = package.release_day();
    if (!torch_day || !day || best == m_best.end() ||
        !formats::is_older(package.version, best->second.version) ||
        problem.stacks.extension.contains(package.name)) {
      return false;
    }
    const int reference = std::min(*torch_day, m_limits.cutoff_day.value_or(*torch_day));
    const bool is_held_by_date = m_limits.cutoff_day && best->second.release_day() > m_limits.cutoff_day;
    return !is_held_by_date && reference - *day > problem.stacks.dates.outdated_days;
  });
}

std::vector<project::LockedPackage> ReleaseDates::lift_outdated(std::vector<project::LockedPackage> packages,
                                                                const plan::Stack& stack,
                                                                const plan::PlanProblem& problem,
                                                                const install::ResolverAids& aids) {
  for (const project::LockedPackage& old : outdated(packages, problem)) {
    for (const std::string& floor : {">=" + m_best.at(old.name).version, ">" + old.version}) {
      install::VersionLimits raised = m_limits;
      raised.floors[old.name] = split_once(floor, "+").first;
      const install::Resolved lifted =
          m_draft.resolve(stack, problem, aids, install::Purpose::exploring, raised);
      if (lifted && oldest_changed_day(*lifted, packages) > oldest_changed_day(packages, *lifted)) {
        m_limits = std::move(raised);
        packages = *lifted;
        break;
      }
    }
  }
  return packages;
}

report::Finding ReleaseDates::describe_outdated(const project::LockedPackage& package,
                                                const plan::Stack& stack) const {
  const project::LockedPackage& best = m_best.at(package.name);
  const int day = package.release_day().value_or(0);
  const int newer =
      std::min(best.release_day().value_or(day), parse_day(stack.release->released).value_or(day));
  return {
      cause::release_outdated,
      newer - day > k_two_years ? report::Severity::warning : report::Severity::note,
      fmt::format("{} {}", package.name, package.version),
      fmt::format("The other packages allow no release of it after this one of {}, while torch {} is of {}.",
                  day_text(day), stack.version, stack.release->released),
      {fmt::format("the project itself allows {} {}", best.name, best.version)},
      {{fix::requirement, {fmt::format("{}=={}", best.name, best.version)}}}};
}

}  // namespace gpuready::setup
