#pragma once

#include <map>
#include <string>
#include <vector>

#include "probe/loader/link_map.h"
#include "probe/python/site_contents.h"

namespace gpuready::probe {

// Compares what the loader chose with the copies that the environment holds.
class SiteLibraries {
public:
  enum class Evidence { any_own_copy, own_search_path };

  SiteLibraries(const SiteContents& site, const snapshot::Python& python, const LoaderContext& context);

  const SiteFile* at(const std::string& path) const;
  bool holds(const Mapped& object) const;

  // Fills in each fault's owner, and the file that has what it lacks if there is one.
  void annotate(std::vector<snapshot::LoadFault>& faults, const LinkMap& process) const;
  // Looks for undefined symbols in the package's other libraries, which means reading them all again.
  void find_symbols_in_package(std::vector<snapshot::LoadFault>& faults, const std::string& package) const;
  std::vector<snapshot::Shadowing> shadowings(const std::vector<const Mapped*>& objects,
                                              Evidence evidence) const;

private:
  const SiteFile* copy_named(std::string_view name) const;
  std::string copy_hidden_by(const Mapped& object) const;
  void annotate_symbol(snapshot::LoadFault& fault, const LinkMap& process) const;

  const SiteContents& m_site;
  const snapshot::Python& m_python;
  const LoaderContext& m_context;
  std::multimap<std::string_view, const SiteFile*> m_by_name;
  std::multimap<std::string_view, const SiteFile*> m_by_package;
};

}  // namespace gpuready::probe
