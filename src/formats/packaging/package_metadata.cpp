#include "formats/packaging/package_metadata.h"

namespace gpuready::formats {
namespace {

// The limits bound time and memory: each requirement is compared with the installed packages, and a section's
// name is copied into each line under it.
constexpr std::size_t k_max_declared_requirements = 20'000;
constexpr std::size_t k_longest_section_name = 1000;
constexpr std::size_t k_largest_settings_file = 1U << 20;

// Where the value of a header goes. Null for a header that is not used.
std::string* header_destination(PackageMetadata& metadata, std::string_view header) {
  if (header == "name" || header == "version") {
    return header == "name" ? &metadata.name : &metadata.version;
  }
  for (const auto& [name, list] :
       {std::pair("requires-dist", &metadata.requirements), std::pair("provides-extra", &metadata.extras),
        std::pair("classifier", &metadata.classifiers)}) {
    if (header == name) {
      return &list->emplace_back();
    }
  }
  return header == "requires-python" ? &metadata.requires_python : nullptr;
}

}  // namespace

Result<PackageMetadata> parse_package_metadata(std::string_view text) {
  PackageMetadata metadata;
  std::string* current_field = nullptr;
  for (const std::string_view line : lines(text.substr(0, text.find("\n\n")))) {
    if (line.empty()) {
      break;
    }
    if (is_space(line.front())) {
      if (current_field != nullptr) {
        current_field->append(line);
      }
      continue;
    }
    const auto [key, value] = split_once(line, ":");
    current_field = header_destination(metadata, lower(key));
    if (current_field != nullptr) {
      *current_field = trim(value);
    }
    if (metadata.requirements.size() > k_max_declared_requirements) {
      return fail("it has more than {limit} requirements", k_max_declared_requirements);
    }
  }
  if (metadata.name.empty() || metadata.version.empty()) {
    // untranslated: the names of headers
    const std::string_view header = metadata.name.empty() ? "Name" : "Version";
    return fail("it has no {header} line", header);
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
        return fail("it has a section name of more than {limit} characters", k_longest_section_name);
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
      // untranslated: PEP 508
      requirements.push_back(std::string(line) +
                             (conditions.empty() ? "" : " ; " + join(conditions, " and ")));
    }
    if (requirements.size() > k_max_declared_requirements) {
      return fail("it has more than {limit} requirements", k_max_declared_requirements);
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
  std::string* current_value = nullptr;
  for (const std::string_view raw : lines(text.size() > k_largest_settings_file ? "" : text)) {
    const std::string_view line = trim(raw);
    const std::size_t separator = line.find_first_of("=:");
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) {
      continue;
    }
    if (line.starts_with('[')) {
      section = lower(split_once(line.substr(1, k_longest_section_name), "]").first) + ".";
      current_value = nullptr;
    } else if (is_space(raw.front()) && current_value != nullptr && !contains(line, " = ")) {
      current_value->append(current_value->empty() ? "" : line_separator).append(line);
    } else if (separator != std::string_view::npos) {
      current_value = &settings[section + lower(trim(line.substr(0, separator)))];
      *current_value = trim(line.substr(separator + 1));
    }
  }
  return settings;
}

}  // namespace gpuready::formats
