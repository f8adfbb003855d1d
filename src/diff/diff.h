#pragma once

#include <map>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "snapshot/snapshot.h"

namespace gpuready::diff {

// The facts of a snapshot that are compared, by name. Readings that change by themselves, such as free
// memory, and facts that only identify a machine are left out, so that equal nodes compare equal. The names
// are ids for JSON and data/selftest/, and are not translated.
using Traits = std::map<std::string, std::string>;

Traits traits_of(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog);

struct NamedTraits {
  std::string name;
  Traits traits;
};

// Groups equal snapshots, and shows how each other group differs from the largest.
report::Report compare_snapshots(const std::vector<NamedTraits>& snapshots);

}  // namespace gpuready::diff
