#include "formats/packaging/version_ranges.h"
#include "formats/toml_update.h"
#include "project/translations.h"
#include "util/ranges.h"

namespace gpuready::project {
namespace {

Result<std::string> poetry_marker(const formats::Json& entry) {
  Strings conditions;
  const auto python = TRY(formats::from_poetry_range(formats::text_in(entry, "/python")));
  for (const std::string_view part : split(python, ',')) {
    if (const auto bound = formats::Specifier::parse(part)) {
      const bool is_series = split(bound->version, '.').size() <= 2;
      conditions.push_back(fmt::format("{} {} '{}'", is_series ? "python_version" : "python_full_version",
                                       bound->comparison, bound->version));
    }
  }
  if (const std::string platform = formats::text_in(entry, "/platform"); !platform.empty()) {
    conditions.push_back(fmt::format("sys_platform == '{}'", platform));
  }
  if (const std::string markers = formats::text_in(entry, "/markers"); !markers.empty()) {
    conditions.push_back(conditions.empty() ? markers : "(" + markers + ")");
  }
  // untranslated: marker syntax
  return join(conditions, " and ");
}

formats::Json poetry_source(const formats::Json& entry, const std::string& marker) {
  formats::Json source = formats::Json::object();
  for (const std::string key : {"git", "rev", "tag", "branch", "subdirectory", "url", "path"}) {
    if (entry.contains(key)) {
      source[key] = entry[key];
    }
  }
  // uv does not accept git's short form of an SSH address, user@host:path.
  if (const std::string git = formats::text_in(source, "/git"); !contains(git, "://") && contains(git, ":")) {
    source["git"] = fmt::format("ssh://{}/{}", split_once(git, ":").first, split_once(git, ":").second);
  }
  if (source.contains("path")) {
    source["editable"] = formats::value_in(entry, "/develop");
  }
  if (source.empty() && entry.contains("source") && lower(formats::text_in(entry, "/source")) != "pypi") {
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
  std::string constraint;  // the same without extras; empty if there is no version range
};

// Adds the packages' sources to `sources`.
Result<std::vector<PoetryLine>> poetry_lines(const formats::Json& table, formats::Json& sources) {
  std::vector<PoetryLine> found;
  for (const auto& item : table.items()) {
    if (item.key() == "python") {
      continue;
    }
    for (const formats::Json& entry : as_array(item.value())) {
      auto range = formats::from_poetry_range(formats::text_in(entry, entry.is_string() ? "" : "/version"));
      const auto marker = poetry_marker(entry);
      if (!range || !marker) {
        return fail("for {package}: {reason}", item.key(), (range ? marker : range).error().message);
      }
      if (formats::value_in(entry, "/allow-prereleases") == true) {
        // uv accepts pre-releases of a package if its range mentions one.
        *range += range->empty() ? ">=0.dev0" : ",>=0.dev0";
      }
      found.push_back(
          {formats::normalize_name(item.key()),
           with_marker(with_extras(item.key(), formats::texts_in(entry, "/extras")) + *range, *marker),
           formats::value_in(entry, "/optional") == true,
           range->empty() ? "" : with_marker(item.key() + *range, *marker)});
      if (const formats::Json source = poetry_source(entry, *marker); !source.empty()) {
        formats::merge_values(sources, {{item.key(), formats::Json::array({source})}});
      }
    }
  }
  return found;
}

// Poetry does not use PyPI if there is a primary source, so the last one becomes the default index.
formats::Json poetry_indexes(const formats::Json& sources) {
  formats::Json indexes = formats::Json::array();
  std::optional<std::size_t> last_primary;
  bool lists_pypi = false;
  for (const formats::Json& source : sources) {
    const std::string priority = formats::text_in(source, "/priority");
    if (!source.contains("url")) {
      lists_pypi = true;
      continue;
    }
    indexes.push_back({{"name", formats::text_in(source, "/name")}, {"url", source["url"]}});
    const bool comes_later = priority == "supplemental" || priority == "secondary" ||
                             formats::value_in(source, "/secondary") == true;
    // A PyTorch index after PyPI serves only packages that name it, because PyPI has all of its packages.
    if (priority == "explicit" ||
        (comes_later && !torch_index_tag(formats::text_in(source, "/url")).empty())) {
      indexes.back()["explicit"] = true;
    } else if (comes_later) {
      indexes.back()["after-default"] = true;
    } else if (priority == "primary" || priority == "default" ||
               formats::value_in(source, "/default") == true) {
      last_primary = indexes.size() - 1;
    }
  }
  if (last_primary && !lists_pypi &&
      !contains(formats::text_in(indexes[*last_primary], "/url"), "pytorch.org/")) {
    indexes[*last_primary]["default"] = true;
  }
  return indexes;
}

Strings texts_of_lines(const std::vector<PoetryLine>& found) {
  return mapped(found, [](const PoetryLine& line) { return line.text; });
}

}  // namespace

bool has_poetry_settings(const formats::Json& pyproject) {
  const formats::Json& poetry = formats::value_in(pyproject, "/tool/poetry");
  return !poetry.is_null() &&
         (!pyproject.contains("project") || poetry.contains("dependencies") || poetry.contains("source") ||
          poetry.contains("group") || poetry.contains("package-mode"));
}

Result<formats::Json> with_poetry_translated(formats::Json pyproject) {
  const formats::Json poetry = formats::value_in(pyproject, "/tool/poetry");
  formats::Json sources = formats::Json::object();
  const auto main = poetry_lines(formats::value_in(poetry, "/dependencies"), sources);
  const auto python = formats::from_poetry_range(formats::text_in(poetry, "/dependencies/python"));
  if (!main || !python) {
    return fail("in [tool.poetry.dependencies]: {reason}",
                main ? python.error().message : main.error().message);
  }
  formats::Json project = {{"name", formats::value_in(poetry, "/name")},
                           {"version", formats::value_in(poetry, "/version")}};
  // If [project] has the dependencies, Poetry's table only adds sources and ranges to them.
  Strings constraints;
  if (formats::value_in(pyproject, "/project/dependencies").is_null()) {
    project["dependencies"] =
        texts_of_lines(filtered(*main, [](const PoetryLine& l) { return !l.is_optional; }));
  } else {
    constraints = mapped(*main, [](const PoetryLine& line) { return line.constraint; });
    std::erase_if(constraints,
                  [](const std::string& text) { return text.empty() || contains(text, "extra"); });
  }
  for (const auto& extra : formats::value_in(poetry, "/extras").items()) {
    const Strings names = mapped(formats::texts_in(extra.value(), ""), formats::normalize_name);
    project["optional-dependencies"][extra.key()] =
        texts_of_lines(filtered(*main, [&](const PoetryLine& line) { return has(names, line.name); }));
  }
  formats::merge_values(project, formats::value_in(pyproject, "/project"));
  const std::string stated = formats::text_in(project, "/requires-python");
  project["requires-python"] = stated + (stated.empty() || python->empty() ? "" : ",") + *python;
  project.erase("dynamic");
  pyproject["project"] = project;
  formats::Json groups = formats::value_in(poetry, "/group");
  formats::merge_values(groups,
                        {{"dev", {{"dependencies", formats::value_in(poetry, "/dev-dependencies")}}}});
  for (const auto& group : groups.items()) {
    const auto members = poetry_lines(formats::value_in(group.value(), "/dependencies"), sources);
    if (!members) {
      return fail("in Poetry's group {name}: {reason}", group.key(), members.error().message);
    }
    if (!members->empty()) {
      formats::merge_values(pyproject, {{"dependency-groups", {{group.key(), texts_of_lines(*members)}}}});
    }
  }
  const formats::Json uv = {{"sources", sources},
                            {"constraint-dependencies", constraints},
                            {"index", poetry_indexes(formats::value_in(poetry, "/source"))},
                            {"default-groups", formats::Json::array()}};
  formats::merge_values(pyproject, {{"tool", {{"uv", uv}}}});
  return pyproject;
}

}  // namespace gpuready::project
