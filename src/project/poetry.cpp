#include "project/poetry.h"

#include "formats/requirement.h"
#include "formats/toml_update.h"
#include "formats/version_ranges.h"
#include "project/declarations.h"
#include "util/ranges.h"

namespace gpuready {
namespace {

Result<std::string> poetry_marker(const Json& entry) {
  Strings conditions;
  const auto python = from_poetry_range(text_in(entry, "/python"));
  if (!python) {
    return fail(python.error());
  }
  for (const std::string_view part : split(*python, ',')) {
    if (const auto bound = Specifier::parse(part)) {
      const bool is_series = split(bound->version, '.').size() <= 2;
      conditions.push_back(compose("{} {} '{}'", is_series ? "python_version" : "python_full_version",
                                   bound->comparison, bound->version));
    }
  }
  if (const std::string platform = text_in(entry, "/platform"); !platform.empty()) {
    conditions.push_back(compose("sys_platform == '{}'", platform));
  }
  if (const std::string markers = text_in(entry, "/markers"); !markers.empty()) {
    conditions.push_back(conditions.empty() ? markers : "(" + markers + ")");
  }
  return join(conditions, " and ");
}

Json poetry_source(const Json& entry, const std::string& marker) {
  Json source = Json::object();
  for (const std::string key : {"git", "rev", "tag", "branch", "subdirectory", "url", "path"}) {
    if (entry.contains(key)) {
      source[key] = entry[key];
    }
  }
  // git's short form of an SSH address.
  if (const std::string git = text_in(source, "/git"); !contains(git, "://") && contains(git, ":")) {
    source["git"] = compose("ssh://{}/{}", cut(git, ":").first, cut(git, ":").second);
  }
  if (source.contains("path")) {
    source["editable"] = value_in(entry, "/develop");
  }
  if (source.empty() && entry.contains("source") && lower(text_in(entry, "/source")) != "pypi") {
    source["index"] = entry["source"];
  }
  if (!source.empty() && !marker.empty()) {
    source["marker"] = marker;
  }
  return source;
}

struct PoetryLine {
  std::string name;
  std::string text;
  bool is_optional = false;
  std::string constraint;  // empty without a range
};

// Adds the packages' sources to `sources`.
Result<std::vector<PoetryLine>> poetry_lines(const Json& table, Json& sources) {
  std::vector<PoetryLine> found;
  for (const auto& item : table.items()) {
    if (item.key() == "python") {
      continue;
    }
    for (const Json& entry : item.value().is_array() ? item.value() : Json::array({item.value()})) {
      auto range = from_poetry_range(text_in(entry, entry.is_string() ? "" : "/version"));
      const auto marker = poetry_marker(entry);
      if (!range || !marker) {
        return fail("for {}, {}", item.key(), (range ? marker : range).error().message);
      }
      if (value_in(entry, "/allow-prereleases") == true) {
        // uv takes pre-releases of a package whose range names one.
        *range += range->empty() ? ">=0.dev0" : ",>=0.dev0";
      }
      const Strings extras = texts_in(entry, "/extras");
      found.push_back({normalize_name(item.key()),
                       item.key() + (extras.empty() ? "" : "[" + join(extras, ",") + "]") + *range +
                           (marker->empty() ? "" : " ; " + *marker),
                       value_in(entry, "/optional") == true,
                       range->empty() ? "" : item.key() + *range + (marker->empty() ? "" : " ; " + *marker)});
      if (const Json source = poetry_source(entry, *marker); !source.empty()) {
        merge_values(sources, {{item.key(), Json::array({source})}});
      }
    }
  }
  return found;
}

// Poetry drops PyPI when a source is primary, so the last such source takes its place.
Json poetry_indexes(const Json& sources) {
  Json indexes = Json::array();
  std::optional<std::size_t> last_primary;
  bool lists_pypi = false;
  for (const Json& source : sources) {
    const std::string priority = text_in(source, "/priority");
    if (!source.contains("url")) {
      lists_pypi = true;
      continue;
    }
    indexes.push_back({{"name", text_in(source, "/name")}, {"url", source["url"]}});
    const bool comes_later =
        priority == "supplemental" || priority == "secondary" || value_in(source, "/secondary") == true;
    // PyPI has every package that PyTorch's index has.
    if (priority == "explicit" || (comes_later && !torch_index_tag(text_in(source, "/url")).empty())) {
      indexes.back()["explicit"] = true;
    } else if (comes_later) {
      indexes.back()["after-default"] = true;
    } else if (priority == "primary" || priority == "default" || value_in(source, "/default") == true) {
      last_primary = indexes.size() - 1;
    }
  }
  if (last_primary && !lists_pypi && !contains(text_in(indexes[*last_primary], "/url"), "pytorch.org/")) {
    indexes[*last_primary]["default"] = true;
  }
  return indexes;
}

Strings texts_of_lines(const std::vector<PoetryLine>& found) {
  return mapped(found, [](const PoetryLine& line) { return line.text; });
}

}  // namespace

Result<Json> with_poetry_translated(Json pyproject) {
  const Json poetry = value_in(pyproject, "/tool/poetry");
  Json sources = Json::object();
  const auto main = poetry_lines(value_in(poetry, "/dependencies"), sources);
  const auto python = from_poetry_range(text_in(poetry, "/dependencies/python"));
  if (!main || !python) {
    return fail("in [tool.poetry.dependencies], {}", main ? python.error().message : main.error().message);
  }
  Json project = {{"name", value_in(poetry, "/name")}, {"version", value_in(poetry, "/version")}};
  // Where [project] has the dependencies, Poetry's table only adds sources and ranges to them.
  Strings constraints;
  if (value_in(pyproject, "/project/dependencies").is_null()) {
    project["dependencies"] =
        texts_of_lines(filtered(*main, [](const PoetryLine& l) { return !l.is_optional; }));
  } else {
    constraints = mapped(*main, [](const PoetryLine& line) { return line.constraint; });
    std::erase_if(constraints,
                  [](const std::string& text) { return text.empty() || contains(text, "extra"); });
  }
  for (const auto& extra : value_in(poetry, "/extras").items()) {
    const Strings names = mapped(texts_in(extra.value(), ""), normalize_name);
    project["optional-dependencies"][extra.key()] =
        texts_of_lines(filtered(*main, [&](const PoetryLine& line) { return has(names, line.name); }));
  }
  merge_values(project, value_in(pyproject, "/project"));
  const std::string stated = text_in(project, "/requires-python");
  project["requires-python"] = stated + (stated.empty() || python->empty() ? "" : ",") + *python;
  project.erase("dynamic");
  pyproject["project"] = project;
  Json groups = value_in(poetry, "/group");
  merge_values(groups, {{"dev", {{"dependencies", value_in(poetry, "/dev-dependencies")}}}});
  for (const auto& group : groups.items()) {
    const auto members = poetry_lines(value_in(group.value(), "/dependencies"), sources);
    if (!members) {
      return fail("in Poetry's group {}, {}", group.key(), members.error().message);
    }
    if (!members->empty()) {
      merge_values(pyproject, {{"dependency-groups", {{group.key(), texts_of_lines(*members)}}}});
    }
  }
  const Json uv = {{"sources", sources},
                   {"constraint-dependencies", constraints},
                   {"index", poetry_indexes(value_in(poetry, "/source"))},
                   {"default-groups", Json::array()}};
  merge_values(pyproject, {{"tool", {{"uv", uv}}}});
  return pyproject;
}

}  // namespace gpuready
