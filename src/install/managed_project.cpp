#include "install/managed_project.h"

#include <zlib.h>

#include <set>

#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "install/migration.h"
#include "install/uv_tables.h"
#include "os/file_transaction.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

// These checksums are stored in users' projects, so neither the text nor the algorithm may change.
std::string entry_checksum(const std::string& path, const formats::Json& value) {
  const std::string text = path + "=" + formats::canonical_text(value);
  return fmt::format("{:08x}", crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()));
}

std::string python_pin_checksum(std::string_view content) {
  return entry_checksum(".python-version", std::string(trim(content)));
}

// One package's source is a table or a list of tables, and each table is one entry.
bool is_source_path(const std::string& path) {
  return matches_pattern("/tool/uv/sources/*", path);
}

// Removes the entries whose checksums are in `written`. Returns whether `value` itself should be removed.
bool remove_written(formats::Json& value, const std::string& path, const std::set<std::string>& written) {
  const std::size_t size = value.size();
  if (value.is_array()) {
    std::erase_if(value.get_ref<formats::Json::array_t&>(), [&](const formats::Json& element) {
      return written.contains(entry_checksum(path, element));
    });
  } else if (value.is_object() && !is_source_path(path)) {
    for (auto member = value.begin(); member != value.end();) {
      if (remove_written(*member, path + "/" + member.key(), written)) {
        member = value.erase(member);
      } else {
        ++member;
      }
    }
  } else {
    return written.contains(entry_checksum(path, value));
  }
  return size > 0 && value.empty() && path != "/project/dependencies";
}

// Merges `entries` into `value`, and adds the checksum of each new entry to `written`.
Result<void> add_written(formats::Json& value, const formats::Json& entries, const std::string& path,
                         Strings& written) {
  if (formats::canonical_text(entries).empty()) {
    return {};
  }
  if (entries.is_object() && (value.is_null() || value.is_object())) {
    return try_each(entries.items(), [&](const auto& item) {
      return add_written(value[item.key()], item.value(), path + "/" + item.key(), written);
    });
  }
  if (entries.is_array() && (value.is_null() || value.is_array() || is_source_path(path))) {
    const bool was_array = value.is_array();
    value = value.is_null() ? formats::Json::array() : project::as_array(value);
    const std::size_t size = value.size();
    formats::merge_values(value, entries);
    for (std::size_t i = size; i < value.size(); ++i) {
      written.push_back(entry_checksum(path, value[i]));
    }
    if (is_source_path(path) && !was_array && value.size() == 1) {
      value = formats::Json(value.front());
    }
  } else if (value.is_null()) {
    value = entries;
    written.push_back(entry_checksum(path, value));
  } else if (value != entries) {
    return fail("the plan needs another value for {key}", replace_all(path.substr(1), "/", "."));
  }
  return {};
}

}  // namespace

Result<ManagedProject> ManagedProject::open(const std::string& folder) {
  ManagedProject project{folder};
  project.text = TRY(os::read_if_present(project.path()));
  if (!project.text) {
    return project;
  }
  project.settings =
      TRY(plan::ProjectSettings::parse(*project.text).map_error(project::error_in(project.path())));
  project.own = project.stored = formats::parse_toml(*project.text).value_or(formats::Json());
  if (is_legacy_project(project.stored)) {
    remove_legacy_entries(project.own, project.settings);
  }
  remove_written(project.own, "", {project.settings.written.begin(), project.settings.written.end()});
  for (const std::string& name : project.settings.wanted) {
    project.set_dependency("", name);
  }
  return project;
}

std::vector<project::IndexEntry> ManagedProject::stored_indexes() const {
  return named_indexes_in(formats::value_in(stored, "/tool/uv"));
}

Strings ManagedProject::stored_urls() const {
  Strings urls;
  for (const formats::Json& source : formats::value_in(stored, "/tool/uv/sources")) {
    urls.push_back(formats::text_in(source.is_array() && !source.empty() ? source.back() : source, "/url"));
  }
  return urls;
}

bool ManagedProject::has_stored_source(const std::string& name) const {
  return formats::value_in(stored, "/tool/uv/sources").contains(name);
}

bool ManagedProject::is_workspace() const {
  return !formats::value_in(stored, "/tool/uv/workspace/members").empty();
}

bool ManagedProject::builds_with_torch() const {
  return any(formats::value_in(stored, "/tool/uv/extra-build-dependencies"),
             [](const formats::Json& tools) { return contains(formats::canonical_text(tools), "\"torch"); });
}

void ManagedProject::ensure_project_table(std::string_view project_name) {
  if (!formats::value_in(own, "/project").is_null()) {
    return;
  }
  std::string name(project_name);
  std::replace_if(
      name.begin(), name.end(), [](char c) { return !is_alphanumeric(c); }, '-');
  // The suffix keeps a folder called "torch" from clashing with the package.
  name = formats::normalize_name(name + "-env");
  name.erase(0, name.starts_with('-') ? 1 : 0);
  formats::merge_values(
      own, {{"project", {{"name", name}, {"version", "0.1.0"}, {"requires-python", formats::Json()}}}});
  settings.created = true;
}

void ManagedProject::set_dependency(const std::string& old, const std::string& line) {
  formats::merge_values(own, {{"project", {{"dependencies", formats::Json::array()}}}});
  formats::Json& dependencies = own["project"]["dependencies"];
  const auto found = std::find_if(dependencies.begin(), dependencies.end(), [&](const formats::Json& entry) {
    return trim(formats::text_in(entry, "")) == old;
  });
  if (found != dependencies.end()) {
    *found = line;
  } else if (!has(dependencies, line)) {
    dependencies.push_back(line);
  }
}

void ManagedProject::adopt(const formats::Json& tables) {
  Strings unrecorded;
  for (const auto& item : formats::value_in(tables, "/tool/uv/sources").items()) {
    formats::merge_values(own, {{"tool", {{"uv", {{"sources", formats::Json::object()}}}}}});
    own["tool"]["uv"]["sources"].erase(item.key());
  }
  std::ignore = add_written(own, {{"tool", formats::value_in(tables, "/tool")}}, "", unrecorded);
}

bool ManagedProject::is_for_target_alone() const {
  return settings.created && formats::value_in(own, "/project/requires-python").is_null() &&
         formats::value_in(own, "/tool/uv/environments").is_null();
}

bool ManagedProject::wrote_python_pin(std::string_view content) const {
  if (is_legacy_project(stored)) {
    return settings.created &&
           formats::text_in(stored, "/project/requires-python") == fmt::format("=={}.*", trim(content));
  }
  return has(settings.written, python_pin_checksum(content));
}

Result<std::string> ManagedProject::text_with(const formats::Json& entries, plan::ProjectSettings chosen,
                                              const std::string& python_pin) const {
  formats::Json wanted = own;
  formats::Json kept = formats::Json::array();
  for (const formats::Json& line : formats::value_in(own, "/project/dependencies")) {
    if (!has(chosen.wanted, project::requirement_name(formats::text_in(line, "")))) {
      kept.push_back(line);
    }
  }
  wanted["project"]["dependencies"] = kept;
  chosen.written.clear();
  if (!python_pin.empty()) {
    chosen.written.push_back(python_pin_checksum(python_pin));
  }
  TRY(add_written(wanted, entries, "", chosen.written).map_error(project::error_in(path())));
  std::sort(chosen.written.begin(), chosen.written.end());
  formats::Json table = formats::encode(chosen);
  table["env"] = formats::value_in(own, "/tool/gpuready/env");
  if (!chosen.newest) {
    table.erase("newest");
  }
  formats::merge_values(wanted, {{"tool", formats::Json::object()}});
  wanted["tool"].erase("gpuready");
  wanted["tool"]["gpuready"] = table;
  return formats::update_toml(text.value_or(""), wanted).map_error(project::error_in(path()));
}

bool ManagedProject::forget_unrecorded_copies(const project::Declarations& copied) {
  return is_legacy_project(stored) && remove_legacy_copies(own, copied);
}

}  // namespace gpuready::install
