#pragma once

// Records as single lines of JSON, for workers and other nodes. Slow to compile: keep it out of headers.

#include "formats/json.h"

namespace gpuready::selftest {

template <typename T>
std::string to_wire(const T& value) {
  return formats::encode(value).dump(-1, ' ', false, formats::Json::error_handler_t::replace);
}

template <typename T>
Result<T> from_wire(std::string_view line) {
  return formats::parse_json(line).and_then(formats::decode<T>);
}

}  // namespace gpuready::selftest
