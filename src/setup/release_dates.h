#pragma once

#include "setup/index_facts.h"

// A resolver trusts the version ranges that packages declare, but those rarely have upper bounds, and their
// lower bounds are too low. So it puts a new package beside an old pin that it does not work with, or takes
// an ancient release of one package to keep another new. Release dates show better what belongs together.
// This class resolves with a cutoff date against the first fault, and with lower bounds against the second.
namespace gpuready::setup {

class DatedResolver {
public:
  DatedResolver(const SetupInputs& inputs, install::TempProject& temp_project,
                const install::ResolverHints& hints)
      : m_inputs(inputs), m_temp_project(temp_project), m_hints(hints) {}

  // `newest` has the release that each requested package would get alone. Sets the cutoff if the project pins
  // an important package at an old release.
  void set_cutoff_from_pins(const LockedPackages& newest, const plan::PlanProblem& problem);
  // Sets the cutoff if there was never one, and other packages hold an important one at an old release.
  // Returns whether that holds any further package back.
  bool set_cutoff_from_resolved(const LockedPackages& packages, const plan::PlanProblem& problem);

  // Resolves with no unpinned package from after the cutoff. If the project needs something newer, the cutoff
  // moves later until it resolves.
  install::Resolved resolve(const plan::Stack& stack, const plan::PlanProblem& problem,
                            install::Purpose purpose);

  // The requested packages that are far older than torch, though the project allows a newer release.
  LockedPackages find_outdated(const LockedPackages& packages, const plan::PlanProblem& problem) const;
  // Resolves again with a lower bound on each outdated package. A bound stays unless it forces another
  // package back to an even older date.
  LockedPackages upgrade_outdated(LockedPackages packages, const plan::Stack& stack,
                                  const plan::PlanProblem& problem);
  report::Finding describe_outdated(const project::LockedPackage& package, const plan::Stack& stack) const;

  const std::optional<int>& cutoff_day() const { return m_limits.cutoff_day; }
  // Whether the cutoff or a lower bound decided the package's version.
  bool has_limited(const std::string& name) const {
    return m_limits.dated.contains(name) || m_limits.floors.contains(name);
  }
  bool has_limited_any() const { return !m_limits.dated.empty() || !m_limits.floors.empty(); }

private:
  std::optional<int> newest_release_day(const std::string& name) const;
  // Applies the cutoff to the packages that were released after it. Returns whether any of them is new.
  bool apply_cutoff(const LockedPackages& packages, const plan::PlanProblem& problem);
  // Removes the limits that failed only because old files are missing. Returns whether there were any.
  bool drop_impossible_limits(const install::UvFailure& failure);

  const SetupInputs& m_inputs;
  install::TempProject& m_temp_project;
  const install::ResolverHints& m_hints;
  install::VersionLimits m_limits;
  std::map<std::string, project::LockedPackage> m_newest;
  std::set<std::string> m_exempt;  // from the cutoff
  bool m_has_had_cutoff = false;
};

}  // namespace gpuready::setup
