#include "formats/toml_update.h"
#include "project/translations.h"
#include "util/ranges.h"

namespace gpuready::project {
namespace {

void add_pdm_source(const formats::Json& source, formats::Json& uv) {
  const std::string url = formats::text_in(source, "/url");
  if (url.empty()) {
    return;
  }
  if (formats::text_in(source, "/type") == "find_links") {
    uv["find-links"].push_back(url);
    return;
  }
  formats::Json index = {{"name", formats::text_in(source, "/name")}, {"url", url}};
  if (formats::text_in(source, "/name") == "pypi") {
    index["default"] = true;
  } else if (!source.contains("include_packages") && torch_index_tag(url).empty()) {
    // PDM takes the highest version from any index. For torch that is a +cu build, so its index stays first.
    index["after-default"] = true;
  }
  uv["index"].push_back(index);
}

// `value` is a URL, a version or a range.
std::string pdm_override(const std::string& name, const std::string& value) {
  if (contains(value, "://")) {
    return name + " @ " + value;
  }
  return name + (formats::Version::parse(value) ? "==" : "") + value;
}

}  // namespace

bool has_pdm_settings(const formats::Json& pyproject) {
  const formats::Json& pdm = formats::value_in(pyproject, "/tool/pdm");
  return pdm.contains("source") || pdm.contains("resolution") || pdm.contains("dev-dependencies");
}

formats::Json with_pdm_translated(formats::Json pyproject, Strings& left_out) {
  const formats::Json pdm = formats::value_in(pyproject, "/tool/pdm");
  formats::Json uv = {{"default-groups", formats::Json::array()}};
  for (const formats::Json& source : formats::value_in(pdm, "/source")) {
    add_pdm_source(source, uv);
    if (source.contains("exclude_packages")) {
      left_out.push_back(tr("exclude_packages of PDM's source {name}", formats::text_in(source, "/name")));
    }
  }
  for (const auto& item : formats::value_in(pdm, "/resolution/overrides").items()) {
    uv["override-dependencies"].push_back(pdm_override(item.key(), formats::text_in(item.value(), "")));
  }
  uv["exclude-dependencies"] = formats::texts_in(pdm, "/resolution/excludes");
  if (formats::value_in(pdm, "/resolution/allow-prereleases") == true) {
    uv["prerelease"] = "allow";
  }
  for (const auto& item : formats::value_in(pdm, "/resolution").items()) {
    if (!has(Strings{"overrides", "excludes", "allow-prereleases"}, item.key())) {
      left_out.push_back(tr("PDM's setting {name}", item.key()));
    }
  }
  formats::merge_values(pyproject, {{"tool", {{"uv", uv}}}});
  for (const auto& group : formats::value_in(pdm, "/dev-dependencies").items()) {
    const Strings texts = mapped(formats::texts_in(group.value(), ""), [](const std::string& text) {
      return text.starts_with("-e ") ? text.substr(3) : text;
    });
    formats::merge_values(pyproject, {{"dependency-groups", {{group.key(), texts}}}});
  }
  return pyproject;
}

}  // namespace gpuready::project
