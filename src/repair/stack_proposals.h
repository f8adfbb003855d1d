// Proposals that come from the planner: another torch, or an extension's build for the installed one.
#pragma once

#include "plan/stack.h"
#include "repair/search_tools.h"

namespace gpuready::repair {

class StackProposer {
public:
  StackProposer(const snapshot::Snapshot& machine, const snapshot::Environment& environment,
                SearchTools& tools, Strings& obstacles)
      : m_machine(machine), m_environment(environment), m_tools(tools), m_obstacles(obstacles) {}

  // The releases nearest to the installed one that suit the target, with their companions and extensions.
  std::vector<Proposal> other_torch();
  // For an extension that the data knows.
  std::vector<Proposal> other_build(const std::string& name);
  // Adds the compiler's settings to a build against torch. False if this machine cannot do that build.
  bool prepare_build(Change& change);

private:
  struct Planning;
  Planning plan_for(const Strings& requirements) const;
  std::optional<Changes> extension_changes(const Planning& planning, const plan::Stack& stack);
  bool add_build_settings(const Planning& planning, const plan::Stack& stack, Change& change);
  bool has_installed_torch(const plan::Stack& stack) const;

  const snapshot::Snapshot& m_machine;
  const snapshot::Environment& m_environment;
  SearchTools& m_tools;
  Strings& m_obstacles;
};

}  // namespace gpuready::repair
