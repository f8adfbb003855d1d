#include "formats/packaging/package_metadata.h"

namespace gpuready::formats {
namespace {

// Each is compared with the installed packages.
constexpr std::size_t k_most_declared_requirements = 20'000;
// A section's name is copied to each line under it.
constexpr std::size_t k_longest_section_name = 1000;
constexpr std::size_t k_largest_settings_file = 1U << 20;

}  // namespace

Result<PackageMetadata> parse_package_metadata(std::string_view text) {
  PackageMetadata metadata;
  std::string* open_field = nullptr;
  for (const std::string_view line : lines(text.substr(0, text.find("\n\n")))) {
    if (line.empty()) {
      break;
    }
    if (is_space(line.front())) {
      if (open_field != nullptr) {
        open_field->append(line);
      }
      continue;
    }
    const auto [key, value] = split_once(line, ":");
    const std::string field = lower(key);
    open_field = field == "name"              ? &metadata.name
                 : field == "version"         ? &metadata.version
                 : field == "requires-python" ? &metadata.requires_python
                 : field == "requires-dist"   ? &metadata.requirements.emplace_back()
                 : field == "provides-extra"  ? &metadata.extras.emplace_back()
                 : field == "classifier"      ? &metadata.classifiers.emplace_back()
                                              : nullptr;
    if (open_field != nullptr) {
      *open_field = trim(value);
    }
    if (metadata.requirements.size() > k_most_declared_requirements) {
      return fail("it has more than {} requirements", k_most_declared_requirements);
    }
  }
  if (metadata.name.empty() || metadata.version.empty()) {
    return fail("it has no {} line", metadata.name.empty() ? "Name" : "Version");
  }
  return metadata;
}

Result<Strings> parse_egg_requirements(std::string_view text) {
  Strings requirements;
  Strings conditions;
  for (std::string_view line : lines(text)) {
    line = trim(line);
    if (line.starts_with('[') && line.ends_with(']')) {
      if (line.size() > k_longest_section_name) {
        return fail("it has a section name of more than {} characters", k_longest_section_name);
      }
      const auto [extra, marker] = split_once(line.substr(1, line.size() - 2), ":");
      conditions.clear();
      if (!extra.empty()) {
        conditions.push_back(fmt::format("extra == '{}'", extra));
      }
      if (!marker.empty()) {
        conditions.push_back(fmt::format("({})", marker));
      }
    } else if (!line.empty() && !line.starts_with('#')) {
      requirements.push_back(std::string(line) +
                             (conditions.empty() ? "" : " ; " + join(conditions, " and ")));
    }
    if (requirements.size() > k_most_declared_requirements) {
      return fail("it has more than {} requirements", k_most_declared_requirements);
    }
  }
  return requirements;
}

RecordedFile parse_record_line(std::string_view line) {
  const std::size_t size_comma = line.rfind(',');
  const std::size_t hash_comma = line.substr(0, size_comma).rfind(',');
  const std::string_view path =
      line.substr(0, hash_comma == std::string_view::npos ? size_comma : hash_comma);
  return {path.starts_with('"') ? replace_all(unquote(path), "\"\"", "\"") : std::string(path),
          parse_integer(line.substr(size_comma + 1))};
}

std::map<std::string, std::string> parse_settings(std::string_view text, std::string_view line_separator) {
  std::map<std::string, std::string> settings;
  std::string section;
  std::string* open_value = nullptr;
  for (const std::string_view raw : lines(text.size() > k_largest_settings_file ? "" : text)) {
    const std::string_view line = trim(raw);
    const std::size_t separator = line.find_first_of("=:");
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) {
      continue;
    }
    if (line.starts_with('[')) {
      section = lower(split_once(line.substr(1, k_longest_section_name), "]").first) + ".";
      open_value = nullptr;
    } else if (is_space(raw.front()) && open_value != nullptr && !contains(line, " = ")) {
      open_value->append(open_value->empty() ? "" : line_separator).append(line);
    } else if (separator != std::string_view::npos) {
      open_value = &settings[section + lower(trim(line.substr(0, separator)))];
      *open_value = trim(line.substr(separator + 1));
    }
  }
  return settings;
}

}  // namespace gpuready::formats
