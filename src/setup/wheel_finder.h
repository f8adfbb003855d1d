#pragma once

#include "install/uv.h"
#include "setup/inputs.h"

namespace gpuready::setup {

// An index or a server of wheels that did not answer. The plan tries to do without it.
struct UnreachableSource {
  std::string name;  // an index's URL, or the package that the server should have supplied
  std::string warning;
  Strings evidence;
};

// Confirms that the wheels which the data lists are really on their servers.
class WheelFinder {
public:
  WheelFinder(const SetupInputs& inputs, std::vector<UnreachableSource>& unreachable)
      : m_inputs(inputs), m_unreachable(unreachable) {}

  // Gives the stack's wheels their URLs. If one is not available, records that in `facts` and returns false.
  bool confirm(plan::Stack& stack, const plan::PlanProblem& problem, plan::IndexFacts& facts);

private:
  // An error means that the server did not answer.
  Result<Strings> list_wheels(const std::string& name, const plan::ExtensionSource& extension,
                              const plan::Stack& stack);

  const SetupInputs& m_inputs;
  std::vector<UnreachableSource>& m_unreachable;
  std::map<std::string, Strings> m_wheels_by_page;
};

// A warning for each git repository that the stack needs and that does not answer.
std::vector<report::Finding> check_repositories(const SetupInputs& inputs, const plan::Stack& stack,
                                                const plan::PlanProblem& problem, const install::Uv& uv);

}  // namespace gpuready::setup
