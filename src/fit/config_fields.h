#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <vector>

#include "util/fields.h"
#include "util/result.h"

namespace gpuready::fit {

template <typename Enum>
std::optional<Enum> value_named(std::string_view name) {
  for (std::size_t i = 0; !listed_name(value_names(Enum()), i).empty(); ++i) {
    if (listed_name(value_names(Enum()), i) == name) {
      return static_cast<Enum>(i);
    }
  }
  return std::nullopt;
}

// Reads fields of a config.json. Each model family has its own keys and defaults for a field. An invalid
// field gives a harmless value, so that the caller can go on, and error() returns the first such error.
class ConfigFields {
public:
  // `prefix` is the config's place in its file, such as "text_config.".
  ConfigFields(const nlohmann::ordered_json& config, const nlohmann::ordered_json& family, std::string prefix)
      : m_config(config), m_family(family), m_prefix(std::move(prefix)) {}

  // A whole number from 1 to `maximum`.
  double size(const std::string& field, double maximum);
  // `otherwise` where the field is absent, null, zero or "auto".
  double size_or(const std::string& field, double maximum, double otherwise);
  double number(const std::string& field, double maximum);
  bool flag(const std::string& field);
  std::string text(const std::string& field);
  Strings texts(const std::string& field);
  std::vector<double> layer_numbers(const std::string& field);
  bool has_value(const std::string& field) const;

  template <typename Enum>
  Enum choice(const std::string& field) {
    const std::string name = text(field);
    const auto value = value_named<Enum>(name);
    if (!value && !name.empty()) {
      reject(field, tr("expected one of {names}", value_names(Enum())));
    }
    return value.value_or(Enum());
  }

  // The field as the file spells it.
  std::string key_of(const std::string& field) const;
  void reject(const std::string& field, const std::string& reason);
  const std::optional<Error>& error() const { return m_error; }

private:
  Strings keys_of(const std::string& field) const;
  // Null for a field that is absent or null.
  const nlohmann::ordered_json* find(const std::string& field) const;

  const nlohmann::ordered_json& m_config;
  const nlohmann::ordered_json& m_family;
  std::string m_prefix;
  std::optional<Error> m_error;
};

}  // namespace gpuready::fit
