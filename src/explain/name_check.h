#pragma once

// Data files refer to causes, rules and fix conditions by name. A misspelt name would silently drop a fix or
// a relation between rules, so every name is checked when the data is loaded.

#include "explain/rules.h"

namespace gpuready::explain {

// The error gives the file, the key and the nearest known name.
Result<void> check_names(const catalog::Catalog& catalog, const LogKnowledge& data);

// The same for commands that do not load the rules. It does nothing unless the user's files have such names.
Result<void> check_user_names(const catalog::Catalog& catalog);

}  // namespace gpuready::explain
