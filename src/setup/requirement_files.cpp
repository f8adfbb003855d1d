#include "setup/requirement_files.h"

#include "formats/json_codec.h"
#include "formats/requirements_file.h"
#include "formats/toml_document.h"
#include "formats/wheel_name.h"
#include "system/files.h"
#include "system/host.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

std::string with_variables(std::string_view text) {
  std::string filled;
  while (contains(cut(text, "${").second, "}")) {
    const auto [name, rest] = cut(cut(text, "${").second, "}");
    filled.append(cut(text, "${").first)
        .append(variable(std::string(name)).value_or(compose("${{{}}}", name)));
    text = rest;
  }
  return filled.append(text);
}

std::string name_of_project_in(const std::string& folder) {
  const Json project =
      parse_toml(read_text(folder + "/pyproject.toml").value_or("")).value_or(Json::object());
  const Json::json_pointer name("/project/name");
  return project.contains(name) && project.at(name).is_string() ? project.at(name).get<std::string>() : "";
}

class RequirementReader {
public:
  explicit RequirementReader(std::string folder) : m_folder(std::move(folder)) {}

  Result<void> read(const std::string& path, std::vector<Requirement>& into) {
    const auto visit = std::pair(real_path(path).value_or(path), &into);
    if (has(m_visited, visit)) {
      return {};
    }
    // This also bounds how deep includes can go.
    constexpr std::size_t k_most_files = 200;
    if (m_visited.size() == k_most_files) {
      return fail("more than {} requirement files are included", k_most_files);
    }
    m_visited.push_back(visit);
    const auto parsed =
        read_input(path).and_then([](const std::string& text) { return parse_requirements_file(text); });
    if (!parsed) {
      return fail("{}: {}", path, parsed.error().message);
    }
    m_lines += parsed->size();
    if (m_lines > k_most_requirement_lines) {
      return fail("{}: with the files before it, it has more than {} requirements and options", path,
                  k_most_requirement_lines);
    }
    for (const RequirementsLine& line : *parsed) {
      if (const auto taken = take(line, path, into); !taken) {
        return fail("{}, line {}: {}", path, line.number, taken.error().message);
      }
    }
    return {};
  }

  RequirementFiles files;

private:
  Result<void> take(const RequirementsLine& line, const std::string& path, std::vector<Requirement>& into) {
    using Kind = RequirementsLine::Kind;
    switch (line.kind) {
      case Kind::include:
      case Kind::constraints:
        return read(join_path(parent_of(path), line.value),
                    line.kind == Kind::include ? into : files.constraints);
      case Kind::index:
        files.index = with_variables(line.value);
        return {};
      case Kind::extra_index:
        add_once(files.extra_indexes, with_variables(line.value));
        return {};
      case Kind::find_links:
        add_once(files.find_links, contains(line.value, "://")
                                       ? with_variables(line.value)
                                       : normal_path(join_path(parent_of(path), line.value)));
        return {};
      case Kind::other_option:
        print_progress(compose("{}, line {}: {} is not carried over", path, line.number,
                               without_credentials(line.value)));
        return {};
      case Kind::requirement:
      case Kind::editable:
        break;
    }
    return take_requirement(with_variables(line.value), into);
  }

  // pip also takes a bare path or URL, where pyproject.toml needs a name.
  Result<void> take_requirement(const std::string& text, std::vector<Requirement>& into) const {
    const std::string_view head = cut(cut(text, "@").first, ";").first;
    const bool is_url = contains(head, "://");
    const bool is_path =
        !is_url && (text.starts_with('.') || contains(head, "/") || trim(head).ends_with(".whl"));
    std::string named = text;
    if (is_url || is_path) {
      const auto [location, marker] = cut(text, is_url ? "; " : ";");
      const std::string_view bare = trim(cut(cut(location, "#egg=").first, "[").first);
      const std::string path = normal_path(join_path(m_folder, bare));
      if (is_path && path == m_folder) {
        return {};
      }
      const auto wheel = WheelName::parse(bare);
      const std::string egg(cut(cut(cut(location, "egg=").second, "&").first, "[").first);
      const std::string name = !egg.empty() ? egg
                               : wheel      ? wheel->name
                               : is_path    ? name_of_project_in(path)
                                            : "";
      if (name.empty()) {
        return fail("it does not say which package this is; write it as NAME @ {}",
                    is_path ? "file://" + path : without_credentials(bare));
      }
      const std::string_view extras = cut(cut(location, "[").second, "]").first;
      const std::string_view subdirectory = cut(cut(location, "&subdirectory=").second, "&").first;
      named = compose("{}{} @ {}{}{}", name, extras.empty() ? "" : compose("[{}]", extras),
                      is_url ? std::string(bare) : "file://" + replace_all(path, " ", "%20"),
                      subdirectory.empty() ? "" : compose("#subdirectory={}", subdirectory),
                      marker.empty() ? "" : compose(" ; {}", trim(marker)));
    }
    return Requirement::parse(named).map(
        [&](Requirement requirement) { into.push_back(std::move(requirement)); });
  }

  std::string m_folder;
  std::vector<std::pair<std::string, std::vector<Requirement>*>> m_visited;
  std::size_t m_lines = 0;
};

// pyproject.toml has one line for a package, so `numpy` here and `numpy<2` in an included file become one.
std::vector<Requirement> merge_repeats(const std::vector<Requirement>& requirements) {
  std::vector<Requirement> merged;
  for (const Requirement& requirement : requirements) {
    auto* same = first(merged, [&](const Requirement& r) {
      return r.name == requirement.name && r.marker == requirement.marker;
    });
    if (same == nullptr) {
      merged.push_back(requirement);
    } else if (same->text != requirement.text) {
      std::for_each(requirement.extras.begin(), requirement.extras.end(),
                    [&](const std::string& extra) { add_once(same->extras, extra); });
      append(same->specifiers, requirement.specifiers);
      same->url = requirement.url.empty() ? same->url : requirement.url;
      same->specifiers.resize(same->url.empty() ? same->specifiers.size() : 0);
      same->text = same->unconditional() + (same->marker.empty() ? "" : " ; " + same->marker);
    }
  }
  return merged;
}

}  // namespace

Result<RequirementFiles> read_requirement_files(const Strings& paths, const std::string& folder) {
  RequirementReader reader(folder);
  for (const std::string& path : paths) {
    if (const auto read = reader.read(join_path(folder, path), reader.files.requirements); !read) {
      return fail(read.error());
    }
  }
  reader.files.requirements = merge_repeats(reader.files.requirements);
  return std::move(reader.files);
}

}  // namespace gpuready
