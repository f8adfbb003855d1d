#pragma once

#include <functional>
#include <string>

#include "snapshot/environment_facts.h"

namespace gpuready::probe {

// The result of `probe`, from the user's cache if no file or variable that it looked at has changed since.
// `key` holds everything else that the result depends on. A cache that cannot be used is passed over.
snapshot::Environment cached_environment(const std::string& key,
                                         const std::function<snapshot::Environment()>& probe);

}  // namespace gpuready::probe
