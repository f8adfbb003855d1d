#pragma once

#include <map>

#include "install/uv.h"
#include "setup/inputs.h"

namespace gpuready {

// Confirms that the wheels which the data lists are really there.
class WheelFinder {
public:
  WheelFinder(const SetupInputs& inputs, Report& report) : m_inputs(inputs), m_report(report) {}

  // Gives the stack's wheels their URLs. When one is not to be had, notes that in `facts` and returns false.
  bool confirm(Stack& stack, const PlanProblem& problem, IndexFacts& facts);
  // Warns of each repository that the stack needs and that does not answer.
  void ask_repositories(const Stack& stack, const PlanProblem& problem, const Uv& uv);

private:
  // An error means that the source did not answer.
  Result<Strings> candidates(const std::string& name, const Supply& supply, const Stack& stack);
  Result<Downloaded> ask(const std::string& url, bool only_asks);

  const SetupInputs& m_inputs;
  Report& m_report;
  std::map<std::string, Downloaded> m_answers;
};

}  // namespace gpuready
