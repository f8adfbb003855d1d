#pragma once

#include <string>
#include <vector>

#include "probe/python/import_graph.h"

namespace gpuready::probe {

// One of a package's libraries, after trying to load it.
struct LibraryTrial {
  const SiteFile* file = nullptr;
  snapshot::Binary binary;
  // An extension module, or named like one; not a lib*.so that some code must open itself.
  bool module_like = false;
  Strings brings_in;  // the names of the libraries that loading it adds
  std::vector<snapshot::Shadowing> shadowings;
  std::string glibc;  // the newest version that it needs
  bool unjudged = false;
  bool ignored = false;  // not a library at all, or a second name for one

  bool works() const { return !ignored && binary.faults.empty(); }
};

// How likely ordinary use of the package is to load a library that fails. `package` is all of its libraries.
snapshot::Use judge_use(const LibraryTrial& failed, const std::vector<LibraryTrial*>& package,
                        const ImportReach& reach, const catalog::LibraryKnowledge& knowledge,
                        bool torch_installed);

bool in_optional_folder(const SiteFile& file, const catalog::LibraryKnowledge& knowledge);

}  // namespace gpuready::probe
