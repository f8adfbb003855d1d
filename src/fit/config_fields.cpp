#include "fit/config_fields.h"

#include <cmath>

#include "formats/json.h"
#include "util/ranges.h"

namespace gpuready::fit {
namespace {

const formats::Json* family_entry(const formats::Json& family, const char* table, const std::string& field) {
  const auto entries = family.find(table);
  if (entries == family.end()) {
    return nullptr;
  }
  const auto entry = entries->find(field);
  return entry == entries->end() ? nullptr : &*entry;
}

bool is_whole_between(const formats::Json& value, double least, double most) {
  return value.is_number() && value.get<double>() >= least && value.get<double>() <= most &&
         std::floor(value.get<double>()) == value.get<double>();
}

}  // namespace

Strings ConfigFields::keys_of(const std::string& field) const {
  const formats::Json* keys = family_entry(m_family, "keys", field);
  if (keys == nullptr) {
    return {};
  }
  return keys->is_string() ? Strings{keys->get<std::string>()}
                           : formats::decode<Strings>(*keys).value_or(Strings());
}

const formats::Json* ConfigFields::find(const std::string& field) const {
  for (const std::string& key : keys_of(field)) {
    if (const auto found = m_config.find(key); found != m_config.end()) {
      return found->is_null() ? nullptr : &*found;
    }
  }
  return family_entry(m_family, "values", field);
}

std::string ConfigFields::key_of(const std::string& field) const {
  const Strings keys = keys_of(field);
  const auto* present = first(keys, [&](const std::string& key) { return m_config.contains(key); });
  return m_prefix + (present != nullptr ? *present : keys.empty() ? field : keys.front());
}

void ConfigFields::reject(const std::string& field, const std::string& expected) {
  if (m_problem) {
    return;
  }
  constexpr std::size_t k_longest_shown = 40;
  const formats::Json* value = find(field);
  std::string shown =
      value == nullptr ? "missing" : value->dump(-1, ' ', true, formats::Json::error_handler_t::replace);
  shown = shown.size() > k_longest_shown ? shown.substr(0, k_longest_shown) + "..." : shown;
  m_problem = Error{fmt::format("{} is {}, and should be {}", key_of(field), shown, expected)};
}

bool ConfigFields::has_value(const std::string& field) const {
  return find(field) != nullptr;
}

double ConfigFields::size(const std::string& field, double most) {
  const formats::Json* value = find(field);
  if (value == nullptr || !is_whole_between(*value, 1, most)) {
    reject(field, fmt::format("a whole number from 1 to {:.0f}", most));
    return 1;
  }
  return value->get<double>();
}

double ConfigFields::size_or(const std::string& field, double most, double otherwise) {
  const formats::Json* value = find(field);
  return value == nullptr || *value == 0 || *value == "auto" ? otherwise : size(field, most);
}

double ConfigFields::number(const std::string& field, double most) {
  const formats::Json* value = find(field);
  if (value != nullptr &&
      !(value->is_number() && value->get<double>() >= 0 && value->get<double>() <= most)) {
    reject(field, fmt::format("a number from 0 to {:.0f}", most));
    return 0;
  }
  return value == nullptr ? 0 : value->get<double>();
}

bool ConfigFields::flag(const std::string& field) {
  const formats::Json* value = find(field);
  if (value != nullptr && !value->is_boolean() && !is_whole_between(*value, 0, 1)) {
    reject(field, "true or false");
  }
  return value != nullptr && (value->is_boolean() ? value->get<bool>() : *value == 1);
}

std::string ConfigFields::text(const std::string& field) {
  const formats::Json* value = find(field);
  if (value != nullptr && !value->is_string()) {
    reject(field, "a string");
    return "";
  }
  return value == nullptr ? "" : value->get<std::string>();
}

Strings ConfigFields::texts(const std::string& field) {
  const formats::Json* value = find(field);
  const auto list = value == nullptr ? Strings() : formats::decode<Strings>(*value);
  if (!list) {
    reject(field, "a list of strings");
  }
  return list.value_or(Strings());
}

std::vector<double> ConfigFields::indices(const std::string& field) {
  const formats::Json* value = find(field);
  const auto list = value == nullptr ? std::vector<double>() : formats::decode<std::vector<double>>(*value);
  if (!list) {
    reject(field, "a list of layer numbers");
  }
  return list.value_or(std::vector<double>());
}

}  // namespace gpuready::fit
