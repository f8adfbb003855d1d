#pragma once

#include <functional>

#include "catalog/catalog.h"
#include "util/ranges.h"

// The values that a shell offers for a flag. Unreadable data gives none; running the command reports it.
namespace gpuready::cli {

struct Suggestion {
  std::string word;
  std::string meaning;
};
using Suggestions = std::vector<Suggestion>;
using Suggester = std::function<Suggestions(const catalog::Catalog&)>;

// From a list such as "a, b, c", as value_names() gives.
Suggester suggest_words(std::string_view list);

template <typename Table>
Suggestions suggest_keys(const Table& table) {
  return mapped(table, [](const auto& entry) { return Suggestion{entry.first}; });
}

template <typename Table>
Suggestions suggest_titled(const Table& table) {
  return mapped(table, [](const auto& entry) { return Suggestion{entry.first, entry.second.title}; });
}

Suggestions suggest_causes(const catalog::Catalog& catalog);
Suggestions suggest_gpus(const catalog::Catalog& catalog);
Suggestions suggest_toolkits(const catalog::Catalog& catalog);
Suggestions suggest_packages(const catalog::Catalog& catalog);
Suggestions suggest_pythons(const catalog::Catalog& catalog);
Suggestions suggest_sites(const catalog::Catalog& catalog);
// Those of the sites that a --site flag names.
Suggestions suggest_resources(const std::string& site, const catalog::Catalog& catalog);

}  // namespace gpuready::cli
