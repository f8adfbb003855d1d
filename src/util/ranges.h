#pragma once

#include <algorithm>
#include <iterator>
#include <string_view>
#include <utility>
#include <vector>

namespace gpuready::inline util {

template <typename Range, typename Value>
bool has(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

template <typename Range, typename Predicate>
bool any(const Range& range, Predicate predicate) {
  return std::any_of(std::begin(range), std::end(range), predicate);
}

template <typename Range, typename Predicate>
bool all(const Range& range, Predicate predicate) {
  return std::all_of(std::begin(range), std::end(range), predicate);
}

// The first element that satisfies `predicate`, or null.
template <typename Range, typename Predicate>
auto first(Range& range, Predicate predicate) -> decltype(&*std::begin(range)) {
  const auto found = std::find_if(std::begin(range), std::end(range), predicate);
  return found == std::end(range) ? nullptr : &*found;
}

template <typename Range, typename Function>
auto mapped(const Range& range, Function function) {
  std::vector<std::decay_t<decltype(function(*std::begin(range)))>> results;
  results.reserve(std::size(range));
  for (const auto& element : range) {
    results.push_back(function(element));
  }
  return results;
}

template <typename T, typename Predicate>
std::vector<T> filtered(const std::vector<T>& elements, Predicate predicate) {
  std::vector<T> kept;
  std::copy_if(elements.begin(), elements.end(), std::back_inserter(kept), predicate);
  return kept;
}

template <typename T>
void append(std::vector<T>& list, std::vector<T> more) {
  std::move(more.begin(), more.end(), std::back_inserter(list));
}

template <typename T, typename Value>
void add_once(std::vector<T>& list, Value&& value) {
  if (!has(list, value)) {
    list.emplace_back(std::forward<Value>(value));
  }
}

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

// Calls `step`, which returns a Result<void> or the like, for each element. Stops at the first failure.
template <typename Range, typename Step>
auto try_each(const Range& range, Step step) {
  using Outcome = decltype(step(*std::begin(range)));
  for (const auto& element : range) {
    if (Outcome outcome = step(element); !outcome) {
      return outcome;
    }
  }
  return Outcome();
}

}  // namespace gpuready::inline util
