#pragma once

#include <map>
#include <string>
#include <vector>

#include "probe/loader/link_map.h"
#include "probe/python/site_contents.h"

namespace gpuready::probe {

// Compares the libraries that the loader chose with the environment's own copies.
class SiteLibraries {
public:
  // Which copies count as shadowed: any in the environment, or only one on the requester's RUNPATH.
  enum class ShadowedCopies { any_copy, on_runpath };

  SiteLibraries(const SiteContents& site, const snapshot::Python& python, const LoaderContext& context);

  // Null if the environment has no library at `path`.
  const SiteFile* at(const std::string& path) const;
  bool holds(const LoadedObject& object) const;

  // Fills in each fault's package and, if one exists, another file that has the missing library or symbol.
  void annotate(std::vector<snapshot::LoadFault>& faults, const LinkMap& process) const;
  // Looks for undefined symbols in the package's other libraries, which means reading them all again.
  void find_symbols_in_package(std::vector<snapshot::LoadFault>& faults, const std::string& package) const;
  std::vector<snapshot::Shadowing> shadowings(const std::vector<const LoadedObject*>& objects,
                                              ShadowedCopies copies) const;

private:
  const SiteFile* copy_named(std::string_view name) const;
  std::string copy_shadowed_by(const LoadedObject& object) const;
  void annotate_symbol(snapshot::LoadFault& fault, const LinkMap& process) const;

  const SiteContents& m_site;
  const snapshot::Python& m_python;
  const LoaderContext& m_context;
  std::multimap<std::string_view, const SiteFile*> m_by_name;
};

}  // namespace gpuready::probe
