#include "formats/json_values.h"

#include "formats/json.h"

namespace gpuready::formats {

const Json& member_or_null(const Json& table, const std::string& key) {
  static const Json null;
  const auto found = table.find(key);
  return found == table.end() ? null : *found;
}

const Json& value_in(const Json& json, const std::string& pointer) {
  const Json* value = &json;
  for (const std::string_view key : split(pointer, '/')) {
    if (!key.empty()) {
      value = &member_or_null(*value, std::string(key));
    }
  }
  return *value;
}

std::string text_in(const Json& json, const std::string& pointer) {
  const Json& value = value_in(json, pointer);
  return value.is_string() ? value.get<std::string>() : "";
}

Strings texts_in(const Json& json, const std::string& pointer) {
  Strings texts;
  for (const Json& element : value_in(json, pointer)) {
    if (element.is_string()) {
      texts.push_back(element.get<std::string>());
    }
  }
  return texts;
}

}  // namespace gpuready::formats
