#pragma once

#include <map>
#include <set>
#include <string>

#include "catalog/catalog.h"

namespace gpuready::catalog {

// Takes passwords, keys and tokens out of what is meant for sharing.
class Redactor {
public:
  // The values of the secret ones among `variables` are withheld wherever they stand.
  Redactor(const Catalog& catalog, const std::map<std::string, std::string>& variables);

  std::string text(std::string_view original) const;
  // A secret that one part of the report gives away is also withheld from the others.
  report::Report report(report::Report original) const;

private:
  void remember(std::string_view secret);

  const Catalog& m_catalog;
  std::set<std::string> m_known;
};

}  // namespace gpuready::catalog
