#pragma once

#include "plan/refusal.h"
#include "support.h"

namespace gpuready {

// A request for an x86_64 machine that has Python 3.12 installed.
inline plan::PlanRequest plan_request(const snapshot::TargetFlags& target,
                                      const Strings& requirements = {"torch"}) {
  static const catalog::StackKnowledge stacks = catalog::StackKnowledge::load(built_in_catalog()).value();
  return {
      .requirements =
          mapped(requirements, [](const auto& text) { return *formats::Requirement::parse(text); }),
      .target =
          snapshot::apply_flags({.platform = "x86_64", .glibc = "2.36"}, target, built_in_catalog()).value(),
      .pythons = {{"3.12", "3.12.1", "/usr/bin/python3"}},
      .stacks = &stacks};
}

inline plan::PlanProblem plan_problem(const plan::PlanRequest& request, const plan::IndexFacts& facts = {}) {
  return {request, facts, built_in_catalog()};
}

}  // namespace gpuready
