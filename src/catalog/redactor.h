#pragma once

#include <map>
#include <set>
#include <string>

#include "catalog/catalog.h"

namespace gpuready::catalog {

// Removes passwords, keys and tokens from output that is meant for sharing.
class Redactor {
public:
  // The values of secret variables among `variables` are removed wherever they occur.
  Redactor(const Catalog& catalog, const std::map<std::string, std::string>& variables);

  std::string text(std::string_view original) const;
  // A secret that is recognised in one part of the report is also removed from the others.
  report::Report report(report::Report original) const;

private:
  void remember(std::string_view secret);

  const Catalog& m_catalog;
  std::set<std::string> m_known;
};

}  // namespace gpuready::catalog
