#pragma once

#include <vector>

#include "explain/explain.h"

namespace gpuready::explain {

using MatchList = std::vector<const RuleMatch*>;

// How the matches of a job are related. Each list is in the order of the logs.
struct Diagnosis {
  const RuleMatch* root = nullptr;
  bool root_was_fatal = false;
  // The errors that resulted from the root cause.
  MatchList follow_ons;
  // One match for each other known cause, whether or not the job recovered from it.
  MatchList others;
};

Diagnosis find_root_cause(const LogEvidence& evidence, JobResult result);

}  // namespace gpuready::explain
