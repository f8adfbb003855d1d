#include "fit/config_fields.h"

#include <cmath>

#include "formats/json.h"
#include "formats/toml_update.h"
#include "util/ranges.h"

namespace gpuready::fit {
namespace {

bool is_whole_between(const formats::Json& value, double minimum, double maximum) {
  return value.is_number() && value.get<double>() >= minimum && value.get<double>() <= maximum &&
         std::floor(value.get<double>()) == value.get<double>();
}

}  // namespace

Strings ConfigFields::keys_of(const std::string& field) const {
  return formats::texts_in(m_family, "/keys/" + field);
}

const formats::Json* ConfigFields::find(const std::string& field) const {
  for (const std::string& key : keys_of(field)) {
    if (const auto found = m_config.find(key); found != m_config.end()) {
      return found->is_null() ? nullptr : &*found;
    }
  }
  const formats::Json& fixed = formats::value_in(m_family, "/values/" + field);
  return fixed.is_null() ? nullptr : &fixed;
}

std::string ConfigFields::key_of(const std::string& field) const {
  const Strings keys = keys_of(field);
  if (const auto* present = first(keys, [&](const std::string& key) { return m_config.contains(key); })) {
    return m_prefix + *present;
  }
  return m_prefix + (keys.empty() ? field : keys.front());
}

void ConfigFields::reject(const std::string& field, const std::string& reason) {
  constexpr std::size_t k_max_shown = 40;
  if (m_error) {
    return;
  }
  if (const formats::Json* value = find(field)) {
    const std::string text = value->dump(-1, ' ', true, formats::Json::error_handler_t::replace);
    const std::string shown = text.size() > k_max_shown ? text.substr(0, k_max_shown) + "..." : text;
    m_error = Error{tr("{key} is {value}: {reason}", key_of(field), shown, reason)};
  } else {
    m_error = Error{tr("{key} is missing: {reason}", key_of(field), reason)};
  }
}

bool ConfigFields::has_value(const std::string& field) const {
  return find(field) != nullptr;
}

double ConfigFields::size(const std::string& field, double maximum) {
  const formats::Json* value = find(field);
  if (value == nullptr || !is_whole_between(*value, 1, maximum)) {
    reject(field, tr("expected a whole number from 1 to {maximum:.0f}", maximum));
    return 1;
  }
  return value->get<double>();
}

double ConfigFields::size_or(const std::string& field, double maximum, double otherwise) {
  const formats::Json* value = find(field);
  return value == nullptr || *value == 0 || *value == "auto" ? otherwise : size(field, maximum);
}

double ConfigFields::number(const std::string& field, double maximum) {
  const formats::Json* value = find(field);
  if (value != nullptr &&
      !(value->is_number() && value->get<double>() >= 0 && value->get<double>() <= maximum)) {
    reject(field, tr("expected a number from 0 to {maximum:.0f}", maximum));
    return 0;
  }
  return value == nullptr ? 0 : value->get<double>();
}

bool ConfigFields::flag(const std::string& field) {
  const formats::Json* value = find(field);
  if (value != nullptr && !value->is_boolean() && !is_whole_between(*value, 0, 1)) {
    reject(field, tr("expected true or false"));
  }
  return value != nullptr && (value->is_boolean() ? value->get<bool>() : *value == 1);
}

std::string ConfigFields::text(const std::string& field) {
  const formats::Json* value = find(field);
  if (value != nullptr && !value->is_string()) {
    reject(field, tr("expected a string"));
    return "";
  }
  return value == nullptr ? "" : value->get<std::string>();
}

Strings ConfigFields::texts(const std::string& field) {
  const formats::Json* value = find(field);
  const auto list = value == nullptr ? Strings() : formats::decode<Strings>(*value);
  if (!list) {
    reject(field, tr("expected a list of strings"));
  }
  return list.value_or(Strings());
}

std::vector<double> ConfigFields::layer_numbers(const std::string& field) {
  const formats::Json* value = find(field);
  const auto list = value == nullptr ? std::vector<double>() : formats::decode<std::vector<double>>(*value);
  if (!list) {
    reject(field, tr("expected a list of layer numbers"));
  }
  return list.value_or(std::vector<double>());
}

}  // namespace gpuready::fit
