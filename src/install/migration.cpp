#include "install/migration.h"

#include "formats/packaging/url_login.h"
#include "formats/toml_update.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

bool remove_elements(formats::Json& pyproject, const std::string& pointer, const auto& should_remove) {
  return formats::value_in(pyproject, pointer).is_array() &&
         std::erase_if(pyproject[formats::Json::json_pointer(pointer)].get_ref<formats::Json::array_t&>(),
                       should_remove) > 0;
}

void remove_member(formats::Json& pyproject, const std::string& table, const std::string& key) {
  if (formats::value_in(pyproject, table).contains(key)) {
    pyproject[formats::Json::json_pointer(table)].erase(key);
  }
}

}  // namespace

bool is_legacy_project(const formats::Json& pyproject) {
  return formats::value_in(pyproject, "/tool/gpuready/pins").is_array();
}

void remove_legacy_entries(formats::Json& pyproject, plan::ProjectSettings& settings) {
  const formats::Json stored = pyproject;
  const auto is_listed_in = [&](const std::string& key) {
    return [&, key](const formats::Json& entry) {
      return has(formats::value_in(stored, "/tool/gpuready/" + key), entry);
    };
  };
  remove_elements(pyproject, "/project/dependencies", is_listed_in("added"));
  remove_elements(pyproject, "/tool/uv/constraint-dependencies", is_listed_in("pins"));
  for (const std::string& name : formats::texts_in(stored, "/tool/gpuready/sources")) {
    // If the user has entries too, setup's entry is the last one.
    const std::string pointer = "/tool/uv/sources/" + name;
    if (const formats::Json& entries = formats::value_in(stored, pointer);
        entries.is_array() && entries.size() > 1) {
      remove_elements(pyproject, pointer,
                      [&](const formats::Json& entry) { return entry == entries.back(); });
    } else {
      remove_member(pyproject, "/tool/uv/sources", name);
    }
  }
  const std::string sources = formats::canonical_text(formats::value_in(pyproject, "/tool/uv/sources"));
  remove_elements(pyproject, "/tool/uv/index", [&](const formats::Json& index) {
    const std::string name = formats::text_in(index, "/name");
    if (matches_any({"pip", "pip-extra-*"}, name)) {
      add_once(settings.pip_indexes, name);
    }
    return !contains(sources, "\"" + name + "\"") &&
           (has(settings.pip_indexes, name) || name.starts_with("pytorch-cu") ||
            (name.starts_with("requirements") && !settings.requirement_files.empty()));
  });
  for (const auto& build : formats::value_in(stored, "/tool/uv/extra-build-variables").items()) {
    if (build.value().contains("GPUREADY_BUILT_FOR")) {
      remove_member(pyproject, "/tool/uv/extra-build-variables", build.key());
      remove_member(pyproject, "/tool/uv/extra-build-dependencies", build.key());
      remove_elements(pyproject, "/tool/uv/dependency-metadata", [&](const formats::Json& entry) {
        return formats::text_in(entry, "/name") == build.key();
      });
    }
  }
  const std::string python = formats::text_in(stored, "/project/requires-python");
  if (settings.created && matches_pattern("==3.*.*", python) && !contains(python, ",")) {
    remove_member(pyproject, "/project", "requires-python");
    const Strings environments = formats::texts_in(stored, "/tool/uv/environments");
    if (environments.size() == 1 &&
        environments.front().starts_with("sys_platform == 'linux' and platform_machine")) {
      remove_member(pyproject, "/tool/uv", "environments");
    }
  }
}

bool remove_legacy_copies(formats::Json& pyproject, const project::Declarations& copied) {
  const auto is_named_in = [](const std::vector<project::Dependency>& list) {
    return [&](const formats::Json& entry) {
      return has_name(list, project::requirement_name(formats::text_in(entry, "")));
    };
  };
  const bool had_constraints =
      remove_elements(pyproject, "/tool/uv/constraint-dependencies", is_named_in(copied.constraints));
  const bool had_links = remove_elements(pyproject, "/tool/uv/find-links", [&](const formats::Json& entry) {
    std::vector<formats::Login> logins;
    return has(copied.find_links, formats::take_login(formats::text_in(entry, ""), logins));
  });
  return remove_elements(pyproject, "/project/dependencies", is_named_in(copied.dependencies)) ||
         had_constraints || had_links;
}

}  // namespace gpuready::install
