#include "plan/project_settings.h"

#include "formats/json.h"
#include "formats/known_keys.h"
#include "formats/toml_document.h"
#include "formats/toml_update.h"

namespace gpuready::plan {
namespace {

Result<ProjectSettings> decode_settings(const formats::Json& table) {
  formats::KnownKeys keys = formats::KnownKeys::of<ProjectSettings>();
  // gpuready 0.1.0 wrote these, and install/ migrates them.
  for (const std::string_view name : {"pins", "sources", "added"}) {
    keys.member(name);
  }
  TRY(keys.check(table));
  ProjectSettings settings =
      TRY(table.is_null() ? ProjectSettings() : formats::decode<ProjectSettings>(table));
  TRY(settings.shell.merged(settings.env, "").validate());
  return settings;
}

}  // namespace

Result<ProjectSettings> ProjectSettings::parse(std::string_view text) {
  const formats::Json json = TRY(formats::parse_toml(text));
  const formats::Json& table = formats::value_in(json, "/tool/gpuready");
  if (const formats::Json& stated = formats::value_in(table, "/schema");
      stated.is_number() && stated > k_settings_schema) {
    return fail(
        "[tool.gpuready] has schema {schema}, and this gpuready reads up to {newest}; use a newer gpuready",
        stated.dump(), k_settings_schema);
  }
  return decode_settings(table).map_error(
      [](const Error& error) { return Error{tr("in [tool.gpuready], {reason}", error.message)}; });
}

Result<std::string> with_own_settings(const std::string& text, const ShellSettings& settings) {
  return formats::parse_toml(text)
      .and_then([&](formats::Json json) {
        formats::merge_values(json, {{"tool", {{"gpuready", {{"schema", k_settings_schema}}}}}});
        formats::Json& table = json["tool"]["gpuready"]["env"];
        const formats::Json members = formats::encode(settings);
        for (const auto& item : members.items()) {
          table[item.key()] = item.value().empty() ? formats::Json() : item.value();
        }
        return formats::update_toml(text, json);
      })
      .map_error([](const Error& error) { return Error{"pyproject.toml: " + error.message}; });
}

}  // namespace gpuready::plan
