#include "project/declarations.h"

#include "formats/toml_update.h"
#include "util/ranges.h"

namespace gpuready::project {

void Declarations::add(const Declarations& more) {
  append(dependencies, more.dependencies);
  append(constraints, more.constraints);
  append(overrides, more.overrides);
  sources.insert(more.sources.begin(), more.sources.end());
  for (IndexEntry index : more.indexes) {
    if (index.role == IndexEntry::Role::default_index && default_index() != nullptr) {
      index.role = IndexEntry::Role::extra;
    }
    if (!any(indexes,
             [&](const IndexEntry& old) { return old.name == index.name && old.url == index.url; })) {
      indexes.push_back(std::move(index));
    }
  }
  for (const std::string& link : more.find_links) {
    add_once(find_links, link);
  }
  formats::merge_values(settings, more.settings);
}

const IndexEntry* Declarations::default_index() const {
  return first(indexes,
               [](const IndexEntry& index) { return index.role == IndexEntry::Role::default_index; });
}

Result<Dependency> parse_dependency(std::string_view text, const std::string& origin) {
  formats::Requirement parsed = TRY(formats::Requirement::parse(text));
  return Dependency{std::move(parsed), origin};
}

std::string requirement_name(std::string_view text) {
  return formats::Requirement::parse(text).value_or(formats::Requirement()).name;
}

std::string requirement_text(const formats::Requirement& requirement) {
  return with_marker(requirement.unconditional(), requirement.marker);
}

std::string with_extras(const std::string& name, const Strings& extras) {
  return extras.empty() ? name : fmt::format("{}[{}]", name, join(extras, ","));
}

std::string with_marker(const std::string& requirement, std::string_view marker) {
  return marker.empty() ? requirement : fmt::format("{} ; {}", requirement, marker);
}

std::string exclusion_override(const std::string& name) {
  return with_marker(name, "sys_platform == 'never'");
}

bool may_apply(const std::string& marker, const std::string& platform) {
  return marker.empty() || formats::evaluate_marker(marker, formats::platform_markers(platform)) != false;
}

std::string evaluate_extras(std::string_view marker, const Strings& extras) {
  if (!contains(marker, "extra")) {
    return std::string(marker);
  }
  std::string result;
  while (contains(marker, "extra")) {
    const auto [before, after] = split_once(marker, "extra");
    const std::string_view clause = trim(after);
    if (!clause.starts_with("==") && !clause.starts_with("!=")) {
      result.append(before).append("extra");
      marker = after;
      continue;
    }
    const std::string_view quoted = trim(clause.substr(2));
    const auto [name, rest] =
        split_once(quoted.substr(std::min<std::size_t>(1, quoted.size())), quoted.substr(0, 1));
    // Markers have no literals for true and false.
    const bool is_true = has(extras, formats::normalize_name(name)) == clause.starts_with("==");
    result.append(before).append(is_true ? "os_name == 'posix'" : "os_name == 'nt'");
    marker = rest;
  }
  result.append(marker);
  return formats::evaluate_marker(result, {{"os_name", "posix"}}) == true ? "" : result;
}

formats::Json as_array(const formats::Json& value) {
  return value.is_array() ? value : formats::Json::array({value});
}

std::string torch_index_tag(std::string_view url) {
  std::string tag;
  for (const std::string_view part : split(url, '/')) {
    if (cuda_of_tag(part) || matches_any({"cpu", "cpu-*", "rocm*", "xpu"}, part)) {
      tag = part;
    } else if (!part.empty() && !matches_any({"torch*", "simple"}, part)) {
      tag.clear();
    }
  }
  return tag;
}

std::optional<std::string> cuda_of_tag(std::string_view tag) {
  if (tag.size() != 5 || !tag.starts_with("cu") || !all(tag.substr(2), is_digit)) {
    return std::nullopt;
  }
  return fmt::format("{}.{}", tag.substr(2, 2), tag.substr(4));
}

}  // namespace gpuready::project
