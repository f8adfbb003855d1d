#pragma once

#include <set>
#include <string>

#include "probe/python/site_contents.h"

namespace gpuready::probe {

// What importing a package does, as far as reading its source can show.
struct ImportTrace {
  using Names = std::set<std::string, std::less<>>;

  // Modules that are imported unconditionally, so that the package fails if they do.
  Names required;
  // Modules that any import statement in the reached files names, also in functions and try blocks.
  Names imported;
  // The search terms that occur in the reached files.
  Names mentioned;
  // Whether importing calls torch.ops.load_library() in a way that may fail without harm.
  bool tries_libraries = false;
};

struct SearchTerms {
  Strings names;
  Strings library_stems;  // looked for in strings
};

// Follows module-level imports from `entries`, staying inside their top-level packages.
ImportTrace trace_imports(const SiteContents& site, const Strings& entries, const SearchTerms& terms);

}  // namespace gpuready::probe
