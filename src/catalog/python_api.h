#pragma once

#include <map>

#include "util/fields.h"
#include "util/text.h"

namespace gpuready::catalog {

// From data/python_api.toml, which explains each.
struct PythonApiKnowledge {
  Strings transparent_decorators;
  Strings exact_stubs;
  Strings keywords_missing_from_stubs;
  Strings guard_words;
  Strings unscanned;
  Strings changed_compiled_keywords;
  Strings dormant_calls;
  Strings standard_modules;
  std::map<std::string, Strings> removed_standard_modules;
  std::map<std::string, Strings> added_standard_modules;
  std::map<std::string, std::string> moved_modules;
  Strings version_parsers;
  Strings logging_methods;
  Strings stray_modules;
  Strings compiled_additions;
  std::map<std::string, Strings> listed_in_stub;
  GPUREADY_FIELDS(changed_compiled_keywords, dormant_calls, transparent_decorators, exact_stubs,
                  keywords_missing_from_stubs, guard_words, unscanned, standard_modules,
                  removed_standard_modules, moved_modules, version_parsers, logging_methods, stray_modules,
                  compiled_additions, listed_in_stub, added_standard_modules)
};

}  // namespace gpuready::catalog
