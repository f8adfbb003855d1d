#include "formats/packaging/version_ranges.h"

#include "formats/packaging/version.h"
#include "util/ranges.h"
#include "util/text.h"

namespace gpuready::formats {
namespace {

// Splits at commas and spaces, and keeps each operator with its version.
Strings split_range(std::string_view range) {
  Strings parts;
  const std::string spaced = replace_all(range, ",", " ");
  bool awaits_version = false;
  for (const std::string_view word : words(spaced)) {
    if (!awaits_version) {
      parts.emplace_back();
    }
    parts.back() += word;
    awaits_version = word.find_first_not_of("<>=!~^") == std::string_view::npos;
  }
  return parts;
}

// The lowest version that differs from `version` in part number `index` or an earlier one.
std::string next_version(const Version& version, std::size_t index) {
  Strings parts;
  for (std::size_t i = 0; i <= index; ++i) {
    parts.push_back(std::to_string(static_cast<std::uint64_t>(version.part(i)) + (i == index ? 1 : 0)));
  }
  return join(parts, ".");
}

Strings from_poetry_part(const std::string& part) {
  const bool is_caret = part.starts_with('^');
  const bool is_tilde = part.starts_with('~') && !part.starts_with("~=");
  const std::string lowest = replace_all(part.substr(1), ".*", "");
  const auto version = Version::parse(lowest);
  if ((is_caret || is_tilde) && version) {
    std::size_t fixed = std::min<std::size_t>(is_tilde ? 1 : 0, version->release.size() - 1);
    while (is_caret && version->part(fixed) == 0 && fixed + 1 < version->release.size()) {
      ++fixed;
    }
    return {">=" + lowest, "<" + next_version(*version, fixed)};
  }
  if (part == "*") {
    return {};
  }
  if (is_alphanumeric(part.front())) {
    return {"==" + part};
  }
  return {part.starts_with('=') && !part.starts_with("==") ? "=" + part : part};
}

Strings from_conda_part(const std::string& part) {
  const std::size_t start = std::min(part.find_first_not_of("<>=!~"), part.size());
  const std::string comparison = part.substr(0, start);
  const std::string version = part.substr(start, part.find_last_not_of(".*") + 1 - start);
  if (part.substr(start) == "*") {
    return {};
  }
  if (comparison.empty() || comparison == "=" || (comparison == "==" && part.ends_with('*'))) {
    const bool is_plain = all(version, [](char c) { return is_digit(c) || c == '.'; });
    return {fmt::format("=={}{}", version, is_plain ? ".*" : "")};
  }
  return {comparison + version + (comparison == "!=" && part.ends_with('*') ? ".*" : "")};
}

// PEP 440 has no "or", so alternatives become one range with the lowest and the highest of their bounds.
Strings enclosing_range(const std::vector<Strings>& alternatives) {
  std::optional<Specifier> lowest;
  std::optional<Specifier> highest;
  bool has_lower_bound = true;
  bool has_upper_bound = true;
  for (const Strings& alternative : alternatives) {
    std::optional<Specifier> lower_bound;
    std::optional<Specifier> upper_bound;
    for (const std::string& text : alternative) {
      const Specifier bound = Specifier::parse(text).value_or(Specifier());
      const std::string version = replace_all(bound.version, ".*", "");
      const auto parsed = Version::parse(version);
      if (bound.comparison == "==" && parsed) {
        lower_bound = {">=", version};
        upper_bound = version == bound.version
                          ? Specifier{"<=", version}
                          : Specifier{"<", next_version(*parsed, parsed->release.size() - 1)};
      } else if (bound.comparison.starts_with('>')) {
        lower_bound = bound;
      } else if (bound.comparison.starts_with('<')) {
        upper_bound = bound;
      }
    }
    has_lower_bound &= lower_bound.has_value();
    has_upper_bound &= upper_bound.has_value();
    if (lower_bound && (!lowest || is_older(lower_bound->version, lowest->version))) {
      lowest = lower_bound;
    }
    if (upper_bound && (!highest || is_older(highest->version, upper_bound->version))) {
      highest = upper_bound;
    }
  }
  Strings bounds;
  if (has_lower_bound) {
    bounds.push_back(lowest->comparison + lowest->version);
  }
  if (has_upper_bound) {
    bounds.push_back(highest->comparison + highest->version);
  }
  return bounds;
}

Result<std::string> convert_range(std::string_view range, Strings (*convert_part)(const std::string&)) {
  std::vector<Strings> alternatives;
  const std::string single_bars = replace_all(range, "||", "|");
  for (const std::string_view alternative : split(single_bars, '|')) {
    Strings& specifiers = alternatives.emplace_back();
    for (const std::string& part : split_range(alternative)) {
      append(specifiers, convert_part(part));
    }
    if (!all(specifiers, [](const std::string& text) { return Specifier::parse(text).has_value(); })) {
      return fail("'{range}' is not a range of versions", range);
    }
  }
  return join(alternatives.size() == 1 ? alternatives.front() : enclosing_range(alternatives), ",");
}

}  // namespace

Result<std::string> from_poetry_range(std::string_view range) {
  return convert_range(range, from_poetry_part);
}

Result<std::string> from_conda_range(std::string_view range) {
  return convert_range(range, from_conda_part);
}

}  // namespace gpuready::formats
