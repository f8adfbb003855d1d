#pragma once

#include <map>
#include <optional>
#include <string>

#include "util/text.h"

// Environment variables.
namespace gpuready::os {

// A variable without a value is removed.
using VariableChanges = std::map<std::string, std::optional<std::string>>;

// Nothing when the variable is unset or empty.
std::optional<std::string> variable(const std::string& name);
std::map<std::string, std::string> all_variables();
// The distinct, non-empty parts of a colon-separated variable.
Strings path_variable(const std::string& name);
// The value in a child that gets `changes`. It may be empty.
std::optional<std::string> variable_after(const VariableChanges& changes, const std::string& name);
// For this process and its children. No other thread may be running.
void change_variables(const VariableChanges& changes);

}  // namespace gpuready::os
