#pragma once

#include "formats/json_codec.h"

// Access to documents of unknown shape, from JSON, TOML or YAML. Nothing here throws for a wrong type.
namespace gpuready::formats {

// Null if `table` has no such member, or is not an object.
const Json& member_or_null(const Json& table, const std::string& key);
// The value at a JSON pointer such as "/tool/uv", or null.
const Json& value_in(const Json& json, const std::string& pointer);
// Empty unless that value is a string.
std::string text_in(const Json& json, const std::string& pointer);
// The strings among that value's elements. A single string counts as a list of one.
Strings texts_in(const Json& json, const std::string& pointer);

}  // namespace gpuready::formats
