#pragma once

#include <functional>

#include "catalog/catalog.h"
#include "os/machine_files.h"
#include "os/variables.h"
#include "probe/loader/library_search.h"
#include "probe/python/site_contents.h"

// The probes of a Python environment. Their result is cached, so they must read the machine only through
// os/files.h and os::variable(), which record what they are asked.
namespace gpuready::probe {

// Under an environment's prefix. This folder exists while `fix` changes the environment, and after a kill.
constexpr std::string_view k_unfinished_repair = ".gpuready-undo/unfinished";

// Returns the cached result of `probe` if no file or variable that it read has changed, and otherwise calls
// it. `key` must hold everything else that the result depends on. Errors of the cache are ignored.
snapshot::Environment cached_environment(const std::string& key,
                                         const std::function<snapshot::Environment()>& probe);

// Runs all the probes below. `projects` are the user's own files and folders of source.
snapshot::Environment probe_environment(snapshot::Python python, const Strings& projects,
                                        const os::MachineFiles& files, const catalog::Catalog& catalog);

// Simulates `import torch`, and then the loading of each library.
void simulate_loading(snapshot::Environment& environment, const SiteContents& site,
                      const LibrarySearch& search, const catalog::LibraryKnowledge& knowledge);
// Follows the packages' main imports and the user's code in `projects`, and scans their calls. It needs only
// `site`, and the environment's `python` and sorted `packages`, so it works on any folders of packages.
void analyze_sources(snapshot::Environment& environment, const SiteContents& site, const Strings& projects,
                     const catalog::Catalog& catalog);
// With NumPy 2 installed: one module of each package that was compiled against NumPy 1.
std::vector<snapshot::PathProblem> find_numpy1_modules(const snapshot::Environment& environment,
                                                       const SiteContents& site,
                                                       const catalog::LibraryKnowledge& knowledge);

}  // namespace gpuready::probe
