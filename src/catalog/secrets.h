#pragma once

#include <map>
#include <string>

#include "util/fields.h"
#include "util/text.h"

namespace gpuready::catalog {

// data/secrets.toml explains the members.
struct SecretKnowledge {
  Strings names;
  Strings weak_names;
  Strings harmless_names;
  Strings harmless_values;
  Strings prefixes;
  Strings hint_words;
  std::map<std::string, Strings> program_flags;
  GPUREADY_FIELDS(names, weak_names, harmless_names, harmless_values, prefixes, hint_words, program_flags)
};

}  // namespace gpuready::catalog
