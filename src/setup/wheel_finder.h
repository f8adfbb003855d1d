#pragma once

#include <map>

#include "install/uv.h"
#include "setup/inputs.h"

namespace gpuready::setup {

// Confirms that the wheels which the data lists are really there.
class WheelFinder {
public:
  WheelFinder(const SetupInputs& inputs, report::Report& report) : m_inputs(inputs), m_report(report) {}

  // Gives the stack's wheels their URLs. When one is not to be had, notes that in `facts` and returns false.
  bool confirm(plan::Stack& stack, const plan::PlanProblem& problem, plan::IndexFacts& facts);
  // Warns of each repository that the stack needs and that does not answer.
  void ask_repositories(const plan::Stack& stack, const plan::PlanProblem& problem, const install::Uv& uv);

private:
  // An error means that the source did not answer.
  Result<Strings> candidates(const std::string& name, const plan::Supply& supply, const plan::Stack& stack);
  Result<os::Downloaded> ask(const std::string& url, bool only_asks);

  const SetupInputs& m_inputs;
  report::Report& m_report;
  std::map<std::string, os::Downloaded> m_answers;
};

}  // namespace gpuready::setup
