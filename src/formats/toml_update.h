#pragma once

#include "formats/json_values.h"

// To change a TOML file, parse it, change the JSON value, and give that to update_toml().
namespace gpuready::formats {

// A value as TOML on one line. Null members are left out.
std::string inline_toml(const Json& json);

// Edits `text` as little as possible so that it parses to `wanted`. Comments, order and line endings are
// kept. Null members and empty tables and arrays count as absent. Fails if the layout prevents the edits.
Result<std::string> update_toml(const std::string& text, const Json& wanted);

// A text that is the same for equal values, whatever the order of their keys.
std::string canonical_text(const Json& json);

// Merges tables member by member, adds the missing elements to arrays, and replaces other values.
void merge_values(Json& into, const Json& more);

}  // namespace gpuready::formats
