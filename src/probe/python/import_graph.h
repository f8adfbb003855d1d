#pragma once

#include <set>
#include <string>

#include "probe/python/site_contents.h"

namespace gpuready::probe {

// What importing a package does, as far as its source shows.
struct ImportReach {
  using Names = std::set<std::string, std::less<>>;

  // Modules whose failure to load fails the import.
  Names required;
  // Modules that any import statement in the reached files names, also in functions and try blocks.
  Names imported;
  // The watched words that the reached files hold.
  Names mentioned;
};

struct WatchedWords {
  Strings names;
  Strings library_stems;  // looked for in strings
};

// Follows module-level imports from `entries`, staying inside their top-level packages.
ImportReach trace_imports(const SiteContents& site, const Strings& entries, const WatchedWords& watched);

}  // namespace gpuready::probe
