#include "setup/release_dates.h"

#include "catalog/cause_ids.h"
#include "util/dates.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

constexpr int k_first_step_days = 60;
constexpr int k_outdated_warning_days = 730;

bool has_upper_bound(const formats::Requirement& requirement) {
  return any(requirement.specifiers, [](const formats::Specifier& bound) {
    return !bound.comparison.starts_with('>') && bound.comparison != "!=";
  });
}

// The release day of the newest torch that the project allows, if the project has an upper bound on it.
std::optional<int> pinned_torch_day(const plan::PlanProblem& problem) {
  std::optional<int> day;
  if (any(problem.needs.torch_conditions, has_upper_bound)) {
    const auto is_allowed = [&](const plan::Stack& stack) {
      return !has(plan::find_incompatibilities(stack, problem), plan::Incompatibility::requirement);
    };
    for (const plan::Stack& stack : plan::all_stacks(problem, is_allowed)) {
      day = std::max(day, parse_day(stack.release->released));
    }
  }
  return day;
}

// The earliest release day among the packages that have another version in `others`.
int oldest_changed_day(const LockedPackages& packages, const LockedPackages& others) {
  int oldest = std::numeric_limits<int>::max();
  for (const project::LockedPackage& package : packages) {
    if (const auto* other = find_by_name(others, package.name);
        other != nullptr && other->version != package.version) {
      oldest = std::min(oldest, package.release_day().value_or(oldest));
    }
  }
  return oldest;
}

int latest_release_day(const LockedPackages& packages) {
  int latest = 0;
  for (const project::LockedPackage& package : packages) {
    latest = std::max(latest, package.release_day().value_or(0));
  }
  return latest;
}

}  // namespace

std::optional<int> DatedResolver::newest_release_day(const std::string& name) const {
  return m_newest.contains(name) ? m_newest.at(name).release_day() : std::nullopt;
}

void DatedResolver::set_cutoff_from_pins(const LockedPackages& newest, const plan::PlanProblem& problem) {
  for (const project::LockedPackage& package : newest) {
    m_newest[package.name] = package;
  }
  if (!m_inputs.uses_release_dates) {
    return;
  }
  std::vector<formats::Requirement> conditions = problem.request.requirements;
  append(conditions, problem.request.constraints);
  bool is_pin_locked = true;
  for (const formats::Requirement& line : conditions) {
    if (plan::exact_version(line)) {
      m_exempt.insert(line.name);
    }
    const int* supported_days = find_mapped(problem.stacks.dates.supported_days, line.name);
    if (supported_days == nullptr || !has_upper_bound(line)) {
      continue;
    }
    const auto day = line.name == "torch" ? pinned_torch_day(problem) : newest_release_day(line.name);
    if (day && (!m_limits.cutoff_day || *day + *supported_days < m_limits.cutoff_day)) {
      m_limits.cutoff_day = *day + *supported_days;
      const project::LockedPackage* locked = find_by_name(m_inputs.preferred_versions, line.name);
      is_pin_locked = locked != nullptr && line.accepts(locked->version);
    }
  }
  // If the lock was made with the same pin, its versions met the cutoff then, or the user upgraded them.
  if (is_pin_locked) {
    for (const project::LockedPackage& package : m_inputs.preferred_versions) {
      m_exempt.insert(package.name);
    }
  }
  m_has_had_cutoff = m_limits.cutoff_day.has_value();
  apply_cutoff(newest, problem);
}

bool DatedResolver::set_cutoff_from_resolved(const LockedPackages& packages,
                                             const plan::PlanProblem& problem) {
  if (!m_inputs.uses_release_dates || std::exchange(m_has_had_cutoff, true)) {
    return false;
  }
  for (const auto& [name, supported_days] : problem.stacks.dates.supported_days) {
    const project::LockedPackage* package = find_by_name(packages, name);
    if (package == nullptr || !package->release_day()) {
      continue;
    }
    if (const int cutoff = *package->release_day() + supported_days; newest_release_day(name) > cutoff) {
      m_limits.cutoff_day = std::min(cutoff, m_limits.cutoff_day.value_or(cutoff));
    }
  }
  return apply_cutoff(packages, problem);
}

bool DatedResolver::apply_cutoff(const LockedPackages& packages, const plan::PlanProblem& problem) {
  const auto& dates = problem.stacks.dates;
  const std::size_t before = m_limits.dated.size();
  for (const project::LockedPackage& package : packages) {
    const std::string& name = package.name;
    const bool follows_torch = plan::is_torch_or_companion(name, problem.catalog) ||
                               dates.comes_with_torch(name) || problem.stacks.extension.contains(name);
    if (m_limits.cutoff_day && package.release_day() > m_limits.cutoff_day && package.is_from_index &&
        !m_exempt.contains(name) && !follows_torch && !has(dates.always_newest, name)) {
      m_limits.dated.insert(name);
      if (!package.wheels.empty()) {
        m_limits.with_wheels.insert(name);
      }
    }
  }
  return m_limits.dated.size() > before;
}

bool DatedResolver::drop_impossible_limits(const install::UvFailure& failure) {
  // Old releases of some packages were only ever published as source.
  std::size_t dropped = std::erase_if(
      m_limits.with_wheels, [&](const std::string& name) { return failure.without_wheels.contains(name); });
  // Old releases of some dependencies have been deleted.
  for (const std::string& name : failure.without_releases) {
    if (!m_newest.contains(name) && m_limits.dated.erase(name) > 0) {
      m_exempt.insert(name);
      ++dropped;
    }
  }
  return dropped > 0;
}

install::Resolved DatedResolver::resolve(const plan::Stack& stack, const plan::PlanProblem& problem,
                                         install::Purpose purpose) {
  std::optional<int> last_useful_day;
  // Lower bounds for the important packages that meet the cutoff. Without them, holding their dependencies
  // back could push them to still older releases.
  std::map<std::string, std::string> lower_bounds;
  for (int step = k_first_step_days; os::interruption() == 0;) {
    install::VersionLimits limits = m_limits;
    limits.floors.insert(lower_bounds.begin(), lower_bounds.end());
    install::Resolved resolved = m_temp_project.resolve(stack, problem, m_hints, purpose, limits);
    if (resolved) {
      if (!apply_cutoff(*resolved, problem)) {
        return resolved;
      }
      for (const project::LockedPackage& package : *resolved) {
        if (problem.stacks.dates.supported_days.contains(package.name) && m_newest.contains(package.name) &&
            !m_limits.dated.contains(package.name)) {
          lower_bounds[package.name] = ">=" + plan::public_version(package.version);
        }
      }
      continue;
    }
    if (m_limits.dated.empty() || !resolved.error().missing_module.empty() ||
        resolved.error().kind == install::UvFailure::Kind::unreachable) {
      return resolved;
    }
    if (drop_impossible_limits(resolved.error())) {
      continue;
    }
    if (!last_useful_day) {
      install::Resolved undated =
          m_temp_project.resolve(stack, problem, m_hints, purpose, {.floors = m_limits.floors});
      if (!undated) {
        return undated;
      }
      last_useful_day = latest_release_day(*undated);
    }
    *m_limits.cutoff_day += std::exchange(step, step * 3 / 2);
    if (m_limits.cutoff_day > last_useful_day) {
      m_limits = {.floors = m_limits.floors};
    }
  }
  return tl::unexpected(install::UvFailure{.evidence = {tr("interrupted")}});
}

LockedPackages DatedResolver::find_outdated(const LockedPackages& packages,
                                            const plan::PlanProblem& problem) const {
  const project::LockedPackage* torch = find_by_name(packages, "torch");
  if (torch == nullptr) {
    return {};
  }
  const auto torch_day =
      parse_day(mapped_or(problem.catalog.torch.release, plan::public_version(torch->version)).released);
  return filtered(packages, [&](const project::LockedPackage& package) {
    const project::LockedPackage* newest = find_mapped(m_newest, package.name);
    const auto day = package.release_day();
    if (!torch_day || !day || newest == nullptr || !formats::is_older(package.version, newest->version) ||
        problem.stacks.extension.contains(package.name)) {
      return false;
    }
    const int expected_day = std::min(*torch_day, m_limits.cutoff_day.value_or(*torch_day));
    const bool is_held_by_cutoff = m_limits.cutoff_day && newest->release_day() > m_limits.cutoff_day;
    return !is_held_by_cutoff && expected_day - *day > problem.stacks.dates.outdated_days;
  });
}

LockedPackages DatedResolver::upgrade_outdated(LockedPackages packages, const plan::Stack& stack,
                                               const plan::PlanProblem& problem) {
  for (const project::LockedPackage& old : find_outdated(packages, problem)) {
    for (const std::string& bound : {">=" + m_newest.at(old.name).version, ">" + old.version}) {
      install::VersionLimits limits = m_limits;
      limits.floors[old.name] = plan::public_version(bound);
      const install::Resolved upgraded =
          m_temp_project.resolve(stack, problem, m_hints, install::Purpose::exploring, limits);
      if (upgraded && oldest_changed_day(*upgraded, packages) > oldest_changed_day(packages, *upgraded)) {
        m_limits = std::move(limits);
        packages = *upgraded;
        break;
      }
    }
  }
  return packages;
}

report::Finding DatedResolver::describe_outdated(const project::LockedPackage& package,
                                                 const plan::Stack& stack) const {
  const project::LockedPackage& newest = m_newest.at(package.name);
  const int day = package.release_day().value_or(0);
  const int expected_day =
      std::min(newest.release_day().value_or(day), parse_day(stack.release->released).value_or(day));
  return {cause::release_outdated,
          expected_day - day > k_outdated_warning_days ? report::Severity::warning : report::Severity::note,
          package.name + " " + package.version,
          tr("The other packages allow no release of it after this one of {date}, while torch {version} is "
             "of {torch_date}.",
             day_text(day), stack.version, stack.release->released),
          {tr("the project itself allows {package} {version}", newest.name, newest.version)},
          {{fix::requirement, {newest.name + "==" + newest.version}}}};
}

}  // namespace gpuready::setup
