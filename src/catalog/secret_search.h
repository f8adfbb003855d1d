#pragma once

// Finds passwords, keys and tokens in text. Logs of language models are full of harmless "tokens" and "keys",
// so a value counts only if its name, its form or its place shows it to be secret.

#include <string_view>
#include <vector>

#include "catalog/catalog.h"

namespace gpuready::catalog {

// Redaction uses `thorough`, because a false positive costs little. Refusing a job uses `certain`.
enum class SecretSearch { thorough, certain };

// Views into the text that was searched. They may overlap.
using SecretParts = std::vector<std::string_view>;

SecretParts find_secrets(const Catalog& catalog, std::string_view text, SecretSearch search);

// Whether `value` is a secret, given that it belongs to the variable, flag or key `name`.
bool is_named_secret(const SecretKnowledge& patterns, std::string_view name, std::string_view value);

}  // namespace gpuready::catalog
