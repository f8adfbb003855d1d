#pragma once

#include <span>

#include "probe/imports/values.h"

// Python's operators and string methods, on values that may be unknown. They change nothing.
namespace gpuready::probe::imports {

Truth truth_of(const Value& value);
// For ==, <, in, is not and so on.
Truth compare(std::string_view name, const Value& left, const Value& right);
// Any binary operator other than `and` and `or`.
Value apply_operator(Heap& heap, std::string_view name, const Value& left, const Value& right);
// The parts' str(), one after the other.
Value concatenate(Heap& heap, std::span<const Value> parts);
Value item_of(Heap& heap, const Value& container, const Value& index);
// An omitted bound is None.
Value slice_of(Heap& heap, const Value& container, const Value& start, const Value& stop);
// What a loop over the value is known to get.
struct Items {
  Values known;
  bool is_complete = false;
  Module* rest_from = nullptr;  // as in List
};
Items items_of(const Value& value);
Value list_of(Heap& heap, Items items, List::Type type = List::Type::list);

Value call_string_method(Heap& heap, std::string_view text, std::string_view name,
                         std::span<const Value> arguments);
Value version_attribute(Heap& heap, std::string_view version, std::string_view name);
// re.match(pattern, text) and its kin.
Value call_regex_function(Heap& heap, std::string_view name, const Value& pattern, const Value& text);

}  // namespace gpuready::probe::imports
