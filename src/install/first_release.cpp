#include "install/first_release.h"

#include <functional>

#include "formats/toml_update.h"
#include "formats/url_login.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

bool remove_elements(Json& pyproject, const std::string& pointer,
                     const std::function<bool(const Json&)>& is_ours) {
  const Json& elements = value_in(pyproject, pointer);
  if (!elements.is_array() || !any(elements, is_ours)) {
    return false;
  }
  Json kept = Json::array();
  std::remove_copy_if(elements.begin(), elements.end(), std::back_inserter(kept), is_ours);
  pyproject[Json::json_pointer(pointer)] = std::move(kept);
  return true;
}

void remove_member(Json& pyproject, const std::string& table, const std::string& key) {
  if (value_in(pyproject, table).contains(key)) {
    pyproject[Json::json_pointer(table)].erase(key);
  }
}

}  // namespace

bool is_from_first_release(const Json& pyproject) {
  return value_in(pyproject, "/tool/gpuready/pins").is_array();
}

void remove_first_release_entries(Json& pyproject, ProjectSettings& settings) {
  const Json stored = pyproject;
  const auto is_listed_in = [&](const std::string& key) {
    return [&, key](const Json& entry) { return has(value_in(stored, "/tool/gpuready/" + key), entry); };
  };
  remove_elements(pyproject, "/project/dependencies", is_listed_in("added"));
  remove_elements(pyproject, "/tool/uv/constraint-dependencies", is_listed_in("pins"));
  for (const std::string& name : texts_in(stored, "/tool/gpuready/sources")) {
    // Where the user has entries too, setup's is the last.
    const std::string pointer = "/tool/uv/sources/" + name;
    if (const Json& entries = value_in(stored, pointer); entries.is_array() && entries.size() > 1) {
      remove_elements(pyproject, pointer, [&](const Json& entry) { return entry == entries.back(); });
    } else {
      remove_member(pyproject, "/tool/uv/sources", name);
    }
  }
  const std::string sources = canonical_text(value_in(pyproject, "/tool/uv/sources"));
  remove_elements(pyproject, "/tool/uv/index", [&](const Json& index) {
    const std::string name = text_in(index, "/name");
    if (matches_any({"pip", "pip-extra-*"}, name)) {
      add_once(settings.pip_indexes, name);
    }
    return !contains(sources, "\"" + name + "\"") &&
           (has(settings.pip_indexes, name) || name.starts_with("pytorch-cu") ||
            (name.starts_with("requirements") && !settings.requirement_files.empty()));
  });
  for (const auto& build : value_in(stored, "/tool/uv/extra-build-variables").items()) {
    if (build.value().contains("GPUREADY_BUILT_FOR")) {
      remove_member(pyproject, "/tool/uv/extra-build-variables", build.key());
      remove_member(pyproject, "/tool/uv/extra-build-dependencies", build.key());
      remove_elements(pyproject, "/tool/uv/dependency-metadata",
                      [&](const Json& entry) { return text_in(entry, "/name") == build.key(); });
    }
  }
  const std::string python = text_in(stored, "/project/requires-python");
  if (settings.created && matches_pattern("==3.*.*", python) && !contains(python, ",")) {
    remove_member(pyproject, "/project", "requires-python");
    const Strings environments = texts_in(stored, "/tool/uv/environments");
    if (environments.size() == 1 &&
        environments.front().starts_with("sys_platform == 'linux' and platform_machine")) {
      remove_member(pyproject, "/tool/uv", "environments");
    }
  }
}

bool remove_first_release_copies(Json& pyproject, const Declarations& copied) {
  const auto is_named_in = [](const std::vector<Dependency>& list) {
    return [&](const Json& entry) {
      const auto line = Requirement::parse(text_in(entry, ""));
      return line && any(list, [&](const Dependency& other) { return other.name == line->name; });
    };
  };
  const bool had_constraints =
      remove_elements(pyproject, "/tool/uv/constraint-dependencies", is_named_in(copied.constraints));
  const bool had_links = remove_elements(pyproject, "/tool/uv/find-links", [&](const Json& entry) {
    std::vector<Login> logins;
    return has(copied.find_links, take_login(text_in(entry, ""), logins));
  });
  return remove_elements(pyproject, "/project/dependencies", is_named_in(copied.dependencies)) ||
         had_constraints || had_links;
}

}  // namespace gpuready
