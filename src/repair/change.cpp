#include "repair/change.h"

#include "util/ranges.h"

namespace gpuready::repair {

Changes combined(Changes earlier, const Changes& later) {
  for (const auto& [name, change] : later) {
    const auto [entry, is_first] = earlier.emplace(name, change);
    if (is_first) {
      continue;
    }
    const auto original = entry->second.from;
    const std::string reason = entry->second.reason;
    entry->second = change;
    entry->second.from = original;
    entry->second.reason = reason;
    if (original == change.to && !change.is_reinstall()) {
      earlier.erase(entry);
    }
  }
  return earlier;
}

std::string signature_of(const Changes& changes) {
  return join(mapped(changes,
                     [](const auto& entry) {
                       const Change& change = entry.second;
                       return join({change.name, change.to.value_or(""), std::string(name_of(change.source)),
                                    change.url, join(change.cache_flags(), "")},
                                   " ");
                     }),
              "\n");
}

}  // namespace gpuready::repair
