#pragma once

#include <vector>

#include "explain/explain.h"

namespace gpuready::explain {

using Sightings = std::vector<const Sighting*>;

// How the sightings of a job hang together. Each list is in the order of the logs.
struct Story {
  const Sighting* root = nullptr;
  bool root_was_fatal = false;
  // The errors that the root cause was traced from, and what else followed from it.
  Sightings followers;
  // One for each other known cause, whether or not the job got over it.
  Sightings others;
};

Story find_root_cause(const LogEvidence& evidence, JobEnd end);

}  // namespace gpuready::explain
