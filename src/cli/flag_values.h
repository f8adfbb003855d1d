#pragma once

#include <optional>
#include <string>

#include "catalog/sites.h"

namespace gpuready::cli {

// From a list such as "a, b, c".
Strings names_in_list(std::string_view list);

// Turns flags' text into values. After a mistake it goes on with the defaults, and result() has the first.
class FlagValues {
public:
  using Text = std::optional<std::string>;

  std::optional<std::int64_t> whole(std::string_view flag, const Text& text, std::int64_t most);
  std::optional<double> positive(std::string_view flag, const Text& text, double most);
  // The index of the text among `names`, whatever its case.
  std::optional<std::size_t> choice(std::string_view flag, const Text& text, const Strings& names);

  template <typename Enum>
  Enum choice(std::string_view flag, const Text& text, Enum otherwise) {
    const auto index = choice(flag, text, names_in_list(value_names(otherwise)));
    return index ? static_cast<Enum>(*index) : otherwise;
  }

  void require(bool holds, std::string message);
  Result<void> result() const;

private:
  std::optional<Error> m_mistake;
};

// The sites that a --site flag names: a known one, or those in a TOML file, which are added to `sites`.
Result<Strings> sites_named(const std::string& name, catalog::Sites& sites);

}  // namespace gpuready::cli
