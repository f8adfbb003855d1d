#pragma once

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
  GPUREADY_FIELDS(changed_compiled_keywords, dormant_calls, transparent_decorators, exact_stubs,
                  keywords_missing_from_stubs, guard_words, unscanned)
};

}  // namespace gpuready::catalog
