#pragma once

#include <algorithm>
#include <iterator>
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

}  // namespace gpuready::inline util
