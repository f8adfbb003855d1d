#pragma once

#include <string_view>

#include "util/ranges.h"

namespace gpuready::inline util {

// The first element whose member `name` is equal to `name`, or null.
template <typename Range>
auto find_by_name(Range& range, std::string_view name) {
  return first(range, [&](const auto& element) { return element.name == name; });
}

template <typename Range>
bool has_name(const Range& range, std::string_view name) {
  return find_by_name(range, name) != nullptr;
}

// The value that a map has for `key`, or null.
template <typename Map>
auto find_mapped(Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

// A copy of the value that a map has for `key`, or `fallback`.
template <typename Map>
auto mapped_or(const Map& map, const typename Map::key_type& key, typename Map::mapped_type fallback = {}) {
  const auto* found = find_mapped(map, key);
  return found == nullptr ? fallback : *found;
}

}  // namespace gpuready::inline util
