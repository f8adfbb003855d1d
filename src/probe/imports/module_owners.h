#pragma once

#include <map>
#include <unordered_map>

#include "probe/imports/values.h"
#include "probe/python/site_contents.h"

namespace gpuready::probe::imports {

// Which package a module belongs to. Several may share a top-level folder, on purpose as protobuf and
// google-auth do, or by overwriting each other's files.
class ModuleOwners {
public:
  ModuleOwners(const snapshot::Environment& environment, const SiteContents& site);

  // `file` is empty for a namespace package. `parent` owns the regular package around it, if there is one.
  PackageId owner_of(const std::string& module, const std::string& file, PackageId parent);
  const std::multimap<std::string, PackageId, std::less<>>& by_top_module() const { return m_by_top_module; }

private:
  std::vector<PackageId> recorded_owners(std::string_view top_module, const std::string& file);

  const snapshot::Environment& m_environment;
  const SiteContents& m_site;
  std::multimap<std::string, PackageId, std::less<>> m_by_top_module;
  // Read only for packages that share a folder: the sizes of their files.
  std::map<PackageId, std::unordered_map<std::string, std::optional<std::int64_t>>> m_records;
};

}  // namespace gpuready::probe::imports
