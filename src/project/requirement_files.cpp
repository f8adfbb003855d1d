#include "project/requirement_files.h"

#include "formats/toml_update.h"
#include "os/files.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::project {
namespace {

// This also bounds how deep includes can go.
constexpr std::size_t k_most_requirement_files = 200;

void add_to_setting(formats::Json& settings, const std::string& key, const std::string& value) {
  formats::merge_values(settings, {{key, formats::Json::array({value})}});
}

// `key` is uv's name for the option when it holds for all packages.
void add_format_control(formats::Json& settings, const std::string& key, std::string_view packages) {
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

// A URL's variables are filled in later, where its password can be kept apart.
Result<std::string> RequirementFileReader::with_variables(const std::string& text) {
  return contains(text, "${") && !contains(text, "://") && !contains(text, "@") ? m_reader.clean_url(text)
                                                                                : text;
}

Result<std::string> RequirementFileReader::content_of(const std::string& path) {
  ProjectTools& tools = m_reader.tools;
  if (contains(path, "://")) {
    return tools.fetch ? tools.fetch(path).map(decode_text) : fail("--offline fetches no file");
  }
  if (const auto piped = tools.piped.find(path); piped != tools.piped.end()) {
    return piped->second;
  }
  return os::read_input(path).map([&](std::string text) {
    if (is_pipe(path)) {
      tools.piped[path] = text;
    }
    return text;
  });
}

Result<void> RequirementFileReader::read_file(const std::string& path, FileUse use, Declarations& into) {
  if (!m_visited.emplace(os::real_path(path).value_or(path), use).second) {
    return {};
  }
  if (m_visited.size() > k_most_requirement_files) {
    return fail("more than {} requirement files are included", k_most_requirement_files);
  }
  const auto text = content_of(path);
  if (!text) {
    return fail("{}: {}", without_credentials(path), text.error().message);
  }
  add_once(m_reader.project.files_read, m_reader.shown_path(path));
  return read_text_of(path, *text, use, into);
}

Result<void> RequirementFileReader::read_text_of(const std::string& path, std::string_view text, FileUse use,
                                                 Declarations& into, bool has_line_numbers) {
  const std::string shown = m_reader.shown_path(path);
  const auto parsed = formats::parse_requirements_file(text);
  if (!parsed) {
    return fail("{}: {}", shown, parsed.error().message);
  }
  m_lines += parsed->size();
  if (m_lines > formats::k_most_requirement_lines) {
    return fail("{}: with the files before it, it has more than {} requirements and options", shown,
                formats::k_most_requirement_lines);
  }
  for (const formats::RequirementsLine& line : *parsed) {
    const std::string origin = has_line_numbers ? fmt::format("{}, line {}", shown, line.number) : shown;
    if (const auto added = add_line(line, path, origin, use, into); !added) {
      return fail("{}: {}", origin, added.error().message);
    }
  }
  return {};
}

Result<void> RequirementFileReader::add_requirement(const DeclarationReader::Line& line, FileUse use,
                                                    Declarations& into) {
  if (use == FileUse::dependencies) {
    return m_reader.add_dependency(line, into);
  }
  return m_reader.parse_line(line).map([&](Dependency dependency) {
    if (use == FileUse::excludes) {
      dependency = *parse_dependency(dependency.name + " ; sys_platform == 'never'", line.origin);
    }
    if (use == FileUse::build_constraints) {
      add_to_setting(into.settings, "build-constraint-dependencies", dependency.text);
    } else {
      (use == FileUse::constraints ? into.constraints : into.overrides).push_back(std::move(dependency));
    }
  });
}

Result<void> RequirementFileReader::apply_option(const formats::PipOption& option, const std::string& path,
                                                 const std::string& origin, FileUse use, Declarations& into) {
  const auto& [name, value] = option;
  if (name == "requirement" || name == "constraint") {
    const auto place = with_variables(value);
    if (!place) {
      return fail(place.error());
    }
    const std::string included = contains(*place, "://") ? *place : join_path(parent_of(path), *place);
    return read_file(contains(included, "://") ? included : normal_path(included),
                     name == "constraint" ? FileUse::constraints : use, into);
  }
  if (name == "index-url" || name == "pypi-url" || name == "extra-index-url") {
    return m_reader.add_index(
        value, name == "extra-index-url" ? IndexEntry::Role::extra : IndexEntry::Role::default_index, origin,
        into);
  }
  if (name == "find-links") {
    return m_reader.add_find_links(value, parent_of(path), origin, into);
  }
  if (name == "no-index" || name == "no-build-isolation") {
    into.settings[name] = true;
  } else if (name == "pre") {
    into.settings["prerelease"] = "allow";
  } else if (name == "no-binary" || name == "only-binary") {
    add_format_control(into.settings, name == "no-binary" ? "no-binary" : "no-build", value);
  } else if (name == "trusted-host") {
    add_to_setting(into.settings, "allow-insecure-host", value);
  } else if (name == "require-hashes") {
    m_reader.project.requires_hashes = true;
  } else if (name == "prefer-binary" || name == "use-feature") {
    m_reader.leave_out(fmt::format("--{} ({}): the installer, uv, has no such option", name, origin));
  } else {
    return fail("--{} cannot be carried out here; remove it from this line", name);
  }
  return {};
}

Result<void> RequirementFileReader::add_line(const formats::RequirementsLine& line, const std::string& path,
                                             const std::string& origin, FileUse use, Declarations& into) {
  const auto text = line.requirement.starts_with("${") ? line.requirement : with_variables(line.requirement);
  if (!text) {
    return fail(text.error());
  }
  DeclarationReader::Line requirement{*text, origin};
  if (const auto* editable =
          first(line.options, [](const formats::PipOption& option) { return option.name == "editable"; })) {
    requirement = {editable->value, origin, true};
  }
  const std::string name =
      formats::Requirement::parse(requirement.text).value_or(formats::Requirement()).name;
  for (const formats::PipOption& option : line.options) {
    if (option.name == "hash" && !requirement.text.empty()) {
      requirement.hashes.push_back(lower(option.value));
    } else if (option.name == "config-settings" && !name.empty()) {
      const auto [key, value] = split_once(option.value, "=");
      into.settings["config-settings-package"][name][std::string(key)].push_back(std::string(value));
    } else if (option.name == "no-build-isolation" && !requirement.text.empty()) {
      // People write it so that the build finds torch, and the plan gives torch to each build that imports
      // it.
      m_reader.leave_out(
          fmt::format("--no-build-isolation ({}): a build that needs torch is given it", origin));
    } else if (option.name != "editable") {
      if (auto applied = apply_option(option, path, origin, use, into); !applied) {
        return applied;
      }
    }
  }
  return requirement.text.empty() ? Result<void>() : add_requirement(requirement, use, into);
}

}  // namespace gpuready::project
