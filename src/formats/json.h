#pragma once

// nlohmann/json.hpp adds about two seconds to a compilation, so headers use formats/json_codec.h if they can.

#include <nlohmann/json.hpp>

#include "formats/json_codec.h"

namespace gpuready::formats {

Result<Json> parse_json(std::string_view text);
// Invalid UTF-8, which file names may hold, becomes U+FFFD.
std::string json_text(const Json& json);

template <typename T>
Json encode(const T& value) {
  Json json;
  codec::write(codec::Writer(json), value);
  return json;
}

}  // namespace gpuready::formats
