#pragma once

#include <string_view>

// Lists the members that formats/json_codec.h reads and writes. Their names are the stored names, so
// renaming one changes a file format. with_fields() is a template so that only its callers pay to compile it.
#define GPUREADY_FIELDS(...)                                      \
  static constexpr std::string_view k_field_names = #__VA_ARGS__; \
  auto with_fields(auto&& field_visitor) {                        \
    return field_visitor(__VA_ARGS__);                            \
  }                                                               \
  auto with_fields(auto&& field_visitor) const {                  \
    return field_visitor(__VA_ARGS__);                            \
  }

// Declares an enumeration that is stored by the names of its values.
#define GPUREADY_ENUM(Name, ...)                 \
  enum class Name { __VA_ARGS__ };               \
  constexpr std::string_view value_names(Name) { \
    return #__VA_ARGS__;                         \
  }

namespace gpuready::inline util {

// The name at `index` in a list such as "a, b, c"; empty past the end.
constexpr std::string_view listed_name(std::string_view names, std::size_t index) {
  for (; index > 0; --index) {
    const std::size_t comma = names.find(',');
    if (comma == std::string_view::npos) {
      return {};
    }
    names.remove_prefix(comma + 2);
  }
  return names.substr(0, names.find(','));
}

template <typename Enum>
constexpr std::string_view name_of(Enum value) {
  return listed_name(value_names(value), static_cast<std::size_t>(value));
}

}  // namespace gpuready::inline util
