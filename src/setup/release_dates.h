#pragma once

#include "install/draft.h"
#include "setup/inputs.h"

// A resolver trusts the ranges that packages declare, and those have no upper bounds and too low lower ones.
// So beside an old pin it takes a new neighbour that does not work with it, and to keep one package new it
// takes an ancient release of another. Release dates are the best guide to what belongs together.
namespace gpuready::setup {

class ReleaseDates {
public:
  ReleaseDates(const SetupInputs& inputs, install::Draft& draft) : m_inputs(inputs), m_draft(draft) {}

  // `best` has the release that each named package would get alone. Sets the cutoff if the project holds an
  // important package at an old release.
  void start(const std::vector<project::LockedPackage>& best, const plan::PlanProblem& problem);

  // Resolves with no unpinned package from after the cutoff. If the project needs something newer, the cutoff
  // moves on until it resolves.
  install::Resolved resolve(const plan::Stack& stack, const plan::PlanProblem& problem,
                            const install::ResolverAids& aids, install::Purpose purpose);

  // Resolves again with lower bounds on the outdated packages, and keeps each bound that does more good than
  // harm.
  std::vector<project::LockedPackage> lift_outdated(std::vector<project::LockedPackage> packages,
                                                    const plan::Stack& stack,
                                                    const plan::PlanProblem& problem,
                                                    const install::ResolverAids& aids);
  // Sets the cutoff if there is none, and other packages hold an important one at an old release. Returns
  // whether that holds anything else back.
  bool date_by_held_packages(const std::vector<project::LockedPackage>& packages,
                             const plan::PlanProblem& problem);
  // The named packages that are far older than both torch and the release that their own range allows.
  std::vector<project::LockedPackage> outdated(const std::vector<project::LockedPackage>& packages,
                                               const plan::PlanProblem& problem) const;
  report::Finding describe_outdated(const project::LockedPackage& package, const plan::Stack& stack) const;

  const std::optional<int>& cutoff_day() const { return m_limits.cutoff_day; }
  // Whether dates or bounds decided its version, so that the lock must be told.
  bool has_decided(const std::string& name) const {
    return m_limits.dated.contains(name) || m_limits.floors.contains(name);
  }
  bool has_decided_any() const { return !m_limits.dated.empty() || !m_limits.floors.empty(); }

private:
  // Returns whether any was new.
  bool hold_back_later_ones(const std::vector<project::LockedPackage>& packages,
                            const plan::PlanProblem& problem);

  bool relax_for(const install::UvFailure& failure);

  const SetupInputs& m_inputs;
  install::Draft& m_draft;
  install::VersionLimits m_limits;
  std::map<std::string, project::LockedPackage> m_best;
  std::set<std::string> m_exempt;
  bool m_has_had_cutoff = false;
};

}  // namespace gpuready::setup
