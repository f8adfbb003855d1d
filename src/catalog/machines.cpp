#include "catalog/machines.h"

#include "util/ranges.h"

namespace gpuready::catalog {

bool SurroundingsKnowledge::records(std::string_view variable) const {
  return matches_any(recorded_variables, variable) && !any(split(variable, '_'), [&](std::string_view word) {
           return matches_any(secret_words, lower(word));
         });
}

std::optional<std::string> for_system(const std::map<std::string, std::string>& table,
                                      std::string_view system_family) {
  for (const std::string_view id : words(system_family)) {
    if (const auto entry = table.find(std::string(id)); entry != table.end()) {
      return entry->second;
    }
  }
  return std::nullopt;
}

}  // namespace gpuready::catalog
