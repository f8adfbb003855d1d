#include "os/variables.h"

#include <unistd.h>

#include <cstdlib>

#include "os/dependency_recorder.h"
#include "util/ranges.h"

namespace gpuready::os {

std::optional<std::string> variable(const std::string& name) {
  const char* text = std::getenv(name.c_str());
  auto value = text != nullptr && *text != '\0' ? std::optional<std::string>(text) : std::nullopt;
  DependencyRecorder::record(DependencyRecorder::Kind::variable, name, value);
  return value;
}

std::map<std::string, std::string> all_variables() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    variables.emplace(split_once(*entry, "="));
  }
  return variables;
}

Strings path_variable(const std::string& name) {
  const std::string value = variable(name).value_or("");
  Strings parts;
  for (const std::string_view part : split(value, ':')) {
    if (!part.empty()) {
      add_once(parts, part);
    }
  }
  return parts;
}

std::optional<std::string> variable_after(const VariableChanges& changes, const std::string& name) {
  const char* text = std::getenv(name.c_str());
  return mapped_or(changes, name, text != nullptr ? std::optional<std::string>(text) : std::nullopt);
}

void change_variables(const VariableChanges& changes) {
  for (const auto& [name, value] : changes) {
    if (value) {
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }
}

}  // namespace gpuready::os
