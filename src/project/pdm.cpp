#include "project/pdm.h"

#include "formats/toml_update.h"
#include "project/declarations.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

void add_pdm_source(const Json& source, Json& uv) {
  const std::string url = text_in(source, "/url");
  if (url.empty()) {
    return;
  }
  if (text_in(source, "/type") == "find_links") {
    uv["find-links"].push_back(url);
    return;
  }
  Json index = {{"name", text_in(source, "/name")}, {"url", url}};
  if (text_in(source, "/name") == "pypi") {
    index["default"] = true;
  } else if (!source.contains("include_packages") && torch_index_tag(url).empty()) {
    // PDM takes the best version of any index, and that of torch is the one with a +cu ending.
    index["after-default"] = true;
  }
  uv["index"].push_back(index);
}

}  // namespace

bool has_pdm_settings(const Json& pyproject) {
  const Json& pdm = value_in(pyproject, "/tool/pdm");
  return pdm.contains("source") || pdm.contains("resolution") || pdm.contains("dev-dependencies");
}

Json with_pdm_translated(Json pyproject, Strings& left_out) {
  const Json pdm = value_in(pyproject, "/tool/pdm");
  Json uv = {{"default-groups", Json::array()}};
  for (const Json& source : value_in(pdm, "/source")) {
    add_pdm_source(source, uv);
    if (source.contains("exclude_packages")) {
      left_out.push_back(compose("exclude_packages of PDM's source {}", text_in(source, "/name")));
    }
  }
  for (const auto& item : value_in(pdm, "/resolution/overrides").items()) {
    const std::string wanted = text_in(item.value(), "");
    uv["override-dependencies"].push_back(item.key() +
                                          (contains(wanted, "://")  ? " @ "
                                           : Version::parse(wanted) ? "=="
                                                                    : "") +
                                          wanted);
  }
  uv["exclude-dependencies"] = texts_in(pdm, "/resolution/excludes");
  if (value_in(pdm, "/resolution/allow-prereleases") == true) {
    uv["prerelease"] = "allow";
  }
  for (const auto& item : value_in(pdm, "/resolution").items()) {
    if (!has(Strings{"overrides", "excludes", "allow-prereleases"}, item.key())) {
      left_out.push_back(compose("PDM's setting {}", item.key()));
    }
  }
  merge_values(pyproject, {{"tool", {{"uv", uv}}}});
  for (const auto& group : value_in(pdm, "/dev-dependencies").items()) {
    const Strings texts = mapped(texts_in(group.value(), ""), [](const std::string& text) {
      return text.starts_with("-e ") ? text.substr(3) : text;
    });
    merge_values(pyproject, {{"dependency-groups", {{group.key(), texts}}}});
  }
  return pyproject;
}

}  // namespace gpuready
