#include "project/requirement_files.h"

#include "formats/toml_update.h"
#include "os/files.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::project {
namespace {

// This also limits the depth of nested includes.
constexpr std::size_t k_max_requirement_files = 200;

void add_to_setting(formats::Json& settings, const std::string& key, const std::string& value) {
  formats::merge_values(settings, {{key, formats::Json::array({value})}});
}

// Translates --no-binary or --only-binary. `key` is uv's setting for all packages.
void add_binary_option(formats::Json& settings, const std::string& key, std::string_view packages) {
  for (const std::string_view name : split(packages, ',')) {
    if (trim(name) == ":all:") {
      settings[key] = true;
    } else if (trim(name) == ":none:") {
      settings.erase(key);
      settings.erase(key + "-package");
    } else {
      add_to_setting(settings, key + "-package", formats::normalize_name(trim(name)));
    }
  }
}

}  // namespace

bool is_pipe(const std::string& path) {
  return matches_any({"/dev/stdin", "/dev/fd/*", "/proc/self/fd/*"}, path) ||
         (os::exists(path) && !os::file_size(path));
}

bool RequirementFileReader::has_read(const std::string& path) const {
  return any(m_visited, [&](const auto& visit) { return visit.first == os::real_path(path); });
}

// Leaves a URL as it is. Its variables are expanded later, together with the removal of its password.
Result<std::string> RequirementFileReader::expand_variables(const std::string& text) {
  return contains(text, "${") && !contains(text, "://") && !contains(text, "@") ? m_reader.expand_url(text)
                                                                                : text;
}

Result<std::string> RequirementFileReader::load(const std::string& path) {
  ProjectTools& tools = m_reader.tools;
  if (contains(path, "://")) {
    return tools.fetch ? tools.fetch(path).map(decode_text) : fail("--offline fetches no file");
  }
  if (const std::string* piped = find_mapped(tools.piped, path)) {
    return *piped;
  }
  std::string text = TRY(os::read_input(path));
  if (is_pipe(path)) {
    tools.piped[path] = text;
  }
  return text;
}

Result<void> RequirementFileReader::read_file(const std::string& path, FileUse use, Declarations& into) {
  if (!m_visited.emplace(os::real_path(path).value_or(path), use).second) {
    return {};
  }
  if (m_visited.size() > k_max_requirement_files) {
    return fail("more than {limit} requirement files are included", k_max_requirement_files);
  }
  add_once(m_reader.project.files_read, m_reader.display_path(path));
  const std::string text = TRY(load(path).map_error(error_in(without_credentials(path))));
  return add_lines({path, use, into}, text);
}

Result<void> RequirementFileReader::read_embedded(const std::string& path, std::string_view text) {
  return add_lines({path, FileUse::dependencies, m_reader.project.copied, /*has_line_numbers=*/false}, text);
}

Result<void> RequirementFileReader::add_lines(const File& file, std::string_view text) {
  const std::string name = m_reader.display_path(file.path);
  const auto parsed = TRY(formats::parse_requirements_file(text).map_error(error_in(name)));
  m_line_count += parsed.size();
  if (m_line_count > formats::k_most_requirement_lines) {
    return fail("{file}: with the files before it, it has more than {limit} requirements and options", name,
                formats::k_most_requirement_lines);
  }
  return try_each(parsed, [&](const formats::RequirementsLine& line) {
    const std::string origin = file.has_line_numbers ? tr("{file}, line {number}", name, line.number) : name;
    return add_line(file, line, origin).map_error(error_in(origin));
  });
}

Result<void> RequirementFileReader::add_requirement(const File& file, const DeclarationReader::Line& line) {
  if (file.use == FileUse::dependencies) {
    return m_reader.add_dependency(line, file.into);
  }
  Dependency dependency = TRY(m_reader.parse_line(line));
  if (file.use == FileUse::constraints) {
    file.into.constraints.push_back(std::move(dependency));
  } else if (file.use == FileUse::overrides) {
    file.into.overrides.push_back(std::move(dependency));
  } else if (file.use == FileUse::excludes) {
    file.into.overrides.push_back(*parse_dependency(exclusion_override(dependency.name), line.origin));
  } else {
    add_to_setting(file.into.settings, "build-constraint-dependencies", dependency.text);
  }
  return {};
}

Result<void> RequirementFileReader::apply_option(const File& file, const formats::PipOption& option,
                                                 const std::string& origin) {
  const auto& [name, value] = option;
  Declarations& into = file.into;
  if (name == "requirement" || name == "constraint") {
    const FileUse use = name == "constraint" ? FileUse::constraints : file.use;
    const std::string location = TRY(expand_variables(value));
    const std::string path = contains(location, "://") ? location : join_path(parent_of(file.path), location);
    return read_file(contains(path, "://") ? path : normal_path(path), use, into);
  }
  if (name == "index-url" || name == "pypi-url") {
    return m_reader.add_index(value, IndexEntry::Role::default_index, origin, into);
  }
  if (name == "extra-index-url") {
    return m_reader.add_index(value, IndexEntry::Role::extra, origin, into);
  }
  if (name == "find-links") {
    return m_reader.add_find_links(value, parent_of(file.path), origin, into);
  }
  if (name == "no-index" || name == "no-build-isolation") {
    into.settings[name] = true;
  } else if (name == "pre") {
    into.settings["prerelease"] = "allow";
  } else if (name == "no-binary" || name == "only-binary") {
    add_binary_option(into.settings, name == "no-binary" ? "no-binary" : "no-build", value);
  } else if (name == "trusted-host") {
    add_to_setting(into.settings, "allow-insecure-host", value);
  } else if (name == "require-hashes") {
    m_reader.project.requires_hashes = true;
  } else if (name == "prefer-binary" || name == "use-feature") {
    m_reader.leave_out(tr("--{option} ({origin}): the installer, uv, has no such option", name, origin));
  } else {
    return fail("--{option} cannot be carried out here; remove it from this line", name);
  }
  return {};
}

Result<void> RequirementFileReader::add_line(const File& file, const formats::RequirementsLine& line,
                                             const std::string& origin) {
  const auto text =
      TRY(line.requirement.starts_with("${") ? line.requirement : expand_variables(line.requirement));
  DeclarationReader::Line requirement{text, origin};
  if (const auto* editable = find_by_name(line.options, "editable")) {
    requirement = {editable->value, origin, true};
  }
  const std::string name = requirement_name(requirement.text);
  for (const formats::PipOption& option : line.options) {
    if (option.name == "hash" && !requirement.text.empty()) {
      requirement.hashes.push_back(lower(option.value));
    } else if (option.name == "config-settings" && !name.empty()) {
      const auto [key, value] = split_once(option.value, "=");
      file.into.settings["config-settings-package"][name][std::string(key)].push_back(std::string(value));
    } else if (option.name == "no-build-isolation" && !requirement.text.empty()) {
      // Users add this option so that a build finds torch. The plan gives torch to such builds anyway.
      m_reader.leave_out(tr("--no-build-isolation ({origin}): a build that needs torch is given it", origin));
    } else if (option.name != "editable") {
      TRY(apply_option(file, option, origin));
    }
  }
  return requirement.text.empty() ? Result<void>() : add_requirement(file, requirement);
}

}  // namespace gpuready::project
