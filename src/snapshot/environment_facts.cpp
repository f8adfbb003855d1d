#include "snapshot/environment_facts.h"

#include <algorithm>

#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::snapshot {

void Environment::sort_packages() {
  std::stable_sort(packages.begin(), packages.end(),
                   [](const Package& a, const Package& b) { return a.name < b.name; });
}

const Package* Environment::package(std::string_view name) const {
  const auto found = std::partition_point(packages.begin(), packages.end(),
                                          [&](const Package& candidate) { return candidate.name < name; });
  return found != packages.end() && found->name == name ? &*found : nullptr;
}

std::string Environment::title_of(const std::string& name) const {
  const Package* found = package(name);
  return found != nullptr ? found->title() : name;
}

std::string Environment::short_path(const std::string& path) const {
  std::string_view shortest = path;
  for (const std::string& folder : python.search_path) {
    shortest =
        std::min(shortest, relative_to(path, folder), [](auto a, auto b) { return a.size() < b.size(); });
  }
  return std::string(shortest);
}

bool Environment::lacks_all_of(const Strings& modules) const {
  return !modules.empty() &&
         !any(modules, [&](const std::string& name) { return has(top_level_extensions, name); });
}

std::string import_statement(std::string_view target) {
  const auto [module, name] = split_once(target, ":");
  // untranslated: Python
  return name.empty() ? fmt::format("import {}", module) : fmt::format("from {} import {}", module, name);
}

}  // namespace gpuready::snapshot
