#include "formats/packaging/uv_overrides.h"

#include "formats/json.h"
#include "formats/json_values.h"
#include "formats/packaging/requirement.h"
#include "formats/toml_document.h"
#include "util/ranges.h"

namespace gpuready::formats {

std::optional<std::string> find_torch_exclusion(std::string_view pyproject, std::string_view platform) {
  const Json project = parse_toml(pyproject).value_or(Json::object());
  for (const std::string key : {"exclude-dependencies", "override-dependencies"}) {
    std::vector<Requirement> entries;
    for (const std::string& entry : texts_in(project, "/tool/uv/" + key)) {
      if (const auto requirement = Requirement::parse(entry); requirement && requirement->name == "torch") {
        entries.push_back(*requirement);
      }
    }
    const auto never_applies = [&](const Requirement& entry) {
      return evaluate_marker(entry.marker, platform_markers(platform)) == false;
    };
    if (!entries.empty() && (key.starts_with("exclude") || all(entries, never_applies))) {
      return tr(R"({setting} has "{requirement}")", key, entries.front().text);
    }
  }
  return std::nullopt;
}

}  // namespace gpuready::formats
