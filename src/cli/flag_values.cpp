#include "cli/flag_values.h"

#include <cstdlib>

#include "cli/data_keys.h"
#include "os/files.h"
#include "util/ranges.h"
#include "util/spelling.h"

namespace gpuready::cli {

std::optional<std::int64_t> FlagValues::whole(std::string_view flag, const Text& text, std::int64_t most) {
  const auto number = text ? parse_integer(trim(*text)) : std::nullopt;
  const bool valid = number >= 1 && number <= most;
  require(!text || valid,
          fmt::format("{} {}: expected a whole number from 1 to {}", flag, text.value_or(""), most));
  return valid ? number : std::nullopt;
}

std::optional<double> FlagValues::positive(std::string_view flag, const Text& text, double most) {
  if (!text) {
    return std::nullopt;
  }
  char* end = nullptr;
  const double number = std::strtod(text->c_str(), &end);
  const bool valid = *end == '\0' && number > 0 && number <= most;
  require(valid, fmt::format("{} {}: expected a positive number up to {:.0f}", flag, *text, most));
  return valid ? std::optional(number) : std::nullopt;
}

std::optional<std::size_t> FlagValues::choice(std::string_view flag, const Text& text, const Strings& names) {
  if (!text) {
    return std::nullopt;
  }
  const auto found = std::find(names.begin(), names.end(), lower(*text));
  require(found != names.end(), fmt::format("{} {}: {}", flag, *text, expected_one_of(*text, names)));
  return found == names.end() ? std::nullopt : std::optional<std::size_t>(found - names.begin());
}

void FlagValues::require(bool holds, std::string message) {
  if (!holds && !m_mistake) {
    m_mistake = Error{std::move(message)};
  }
}

Result<void> FlagValues::result() const {
  return m_mistake ? fail(*m_mistake) : Result<void>();
}

Strings names_in_list(std::string_view list) {
  return mapped(split(list, ','), [](std::string_view name) { return std::string(trim(name)); });
}

Result<Strings> sites_named(const std::string& name, catalog::Sites& sites) {
  if (const auto* known =
          first(sites.site, [&](const auto& entry) { return lower(entry.first) == lower(name); })) {
    return Strings{known->first};
  }
  if (os::is_absent(name) && name != "-" && !name.ends_with(".toml")) {
    return fail("--site {}: {} A site of your own is a TOML file.", name,
                expected_one_of(name, mapped(sites.site, [](const auto& entry) { return entry.first; })));
  }
  const auto text = os::read_input(name);
  if (!text) {
    return fail("--site {}: {}", name, text.error().message);
  }
  const catalog::DataFile file{name, *text, true};
  return check_data_keys({file}).and_then([&] { return sites.add_file(file); });
}

}  // namespace gpuready::cli
