#pragma once

#include <string>
#include <vector>

#include "probe/python/import_graph.h"

namespace gpuready::probe {

// The result of simulating the load of one library.
struct LoadAttempt {
  const SiteFile* file = nullptr;
  snapshot::Binary binary;
  // It is an extension module, or is named like one. Otherwise it is a lib*.so that some code must open.
  bool is_module = false;
  Strings added_sonames;  // the sonames of the libraries that loading it adds to the process
  std::vector<snapshot::Shadowing> shadowings;
  std::string glibc;  // the newest version that it needs
  bool symbols_unchecked = false;
  bool ignored = false;  // not a library, or a damaged one that `import torch` has already reported

  bool loads() const { return !ignored && binary.faults.empty(); }
};

// How likely ordinary use of the package is to load a library that fails. `package` is all of its libraries.
snapshot::Use estimate_use(const LoadAttempt& failed, const std::vector<LoadAttempt*>& package,
                           const ImportTrace& trace, const catalog::LibraryKnowledge& knowledge,
                           bool torch_installed);

bool in_optional_folder(const SiteFile& file, const catalog::LibraryKnowledge& knowledge);

}  // namespace gpuready::probe
