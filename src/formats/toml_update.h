#pragma once

#include "formats/json.h"

// TOML documents as values, and the way back to their text.
namespace gpuready::formats {

// A value as TOML on one line. Null members are left out.
std::string inline_toml(const Json& json);

// The text with the fewest edits that make it hold `wanted`. Comments, order and line endings stay. Null
// members and empty tables and arrays count as absent. Fails if the layout does not allow the edits.
Result<std::string> update_toml(const std::string& text, const Json& wanted);

// A text that is the same for equal values, whatever the order of their keys.
std::string canonical_text(const Json& json);

// Adds `more` to `into`: tables member by member, arrays by their missing elements, other values in place of
// the old ones.
void merge_values(Json& into, const Json& more);

// The value at a JSON pointer such as "/tool/uv", or null.
const Json& value_in(const Json& json, const std::string& pointer);
// Empty unless that value is a string.
std::string text_in(const Json& json, const std::string& pointer);
// The strings among that value's elements. A single string counts as a list of one.
Strings texts_in(const Json& json, const std::string& pointer);

}  // namespace gpuready::formats
