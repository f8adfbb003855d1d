#include "install/uv_tables.h"

#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

formats::Json distinct_texts(const std::vector<project::Dependency>& dependencies) {
  formats::Json texts = formats::Json::array();
  formats::merge_values(texts, mapped(dependencies, [](const auto& line) { return line.text; }));
  return texts;
}

std::string file_url(std::string_view path) {
  return "file://" + replace_all(formats::percent_encoded(path), "%2F", "/");
}

}  // namespace

formats::Json index_table(const project::IndexEntry& index) {
  formats::Json table = {{"name", index.name.empty() ? formats::Json() : formats::Json(index.name)},
                         {"url", index.url}};
  formats::merge_values(table, index.options);
  if (index.role == project::IndexEntry::Role::only_named_packages) {
    table["explicit"] = true;
  } else {
    // A null member is not written.
    table["default"] =
        index.role == project::IndexEntry::Role::default_index ? formats::Json(true) : formats::Json();
  }
  return table;
}

formats::Json uv_tables(const project::Declarations& declarations, const std::string& project_folder,
                        const std::string& base) {
  const auto portable = [&](const std::string& path) {
    if (base.empty() || (path != project_folder && !is_under(path, project_folder))) {
      return path;
    }
    const std::string_view inside = path == project_folder ? "." : relative_to(path, project_folder);
    return normal_path(join_path(base == project_folder ? "." : "..", inside));
  };
  formats::Json uv = declarations.settings;
  uv["constraint-dependencies"] = distinct_texts(declarations.constraints);
  uv["override-dependencies"] = distinct_texts(declarations.overrides);
  uv["find-links"] = mapped(declarations.find_links, portable);
  for (project::IndexEntry index : declarations.indexes) {
    index.url = portable(index.url);
    uv["index"].push_back(index_table(index));
  }
  for (const auto& [name, entries] : declarations.sources) {
    for (project::SourceEntry entry : entries) {
      if (entry.path) {
        entry.path = portable(*entry.path);
      }
      uv["sources"][name].push_back(formats::encode(entry));
    }
  }
  return {{"project", {{"dependencies", distinct_texts(declarations.dependencies)}}}, {"tool", {{"uv", uv}}}};
}

formats::Json all_uv_tables(const project::Project& project, const std::string& pyproject) {
  formats::Json tables = uv_tables(project.all());
  formats::Json written =
      formats::value_in(formats::parse_toml(pyproject).value_or(formats::Json()), "/tool/uv");
  for (const formats::Json& index : formats::value_in(written, "/index")) {
    const auto has_its_name = [&](const formats::Json& other) {
      return formats::text_in(other, "/name") == formats::text_in(index, "/name");
    };
    if (!any(formats::value_in(tables, "/tool/uv/index"), has_its_name)) {
      tables["tool"]["uv"]["index"].push_back(index);
    }
  }
  for (const std::string key : {"dependency-metadata", "extra-build-dependencies", "extra-build-variables"}) {
    formats::merge_values(tables["tool"]["uv"][key], formats::value_in(written, "/" + key));
  }
  return tables;
}

formats::Json local_package_tables(const project::Project& project, Purpose purpose) {
  formats::Json uv = formats::Json::object();
  for (const project::LocalPackage& package : project.local_packages) {
    const bool has_version = formats::Version::parse(package.version).has_value();
    uv["dependency-metadata"].push_back({{"name", package.name},
                                         {"version", has_version ? package.version : "0"},
                                         {"requires-dist", formats::Json::array()},
                                         {"provides-extras", package.extras}});
    if (!has_version) {
      // The override keeps other packages' requirements from rejecting the placeholder version. `uv pip
      // compile` applies no source to an override, so a temporary project needs the URL.
      uv["override-dependencies"].push_back(
          purpose == Purpose::installing ? package.name : package.name + " @ " + file_url(package.folder));
    }
  }
  return {{"tool", {{"uv", uv}}}};
}

std::vector<project::IndexEntry> named_indexes_in(const formats::Json& uv_table) {
  std::vector<project::IndexEntry> indexes;
  for (const formats::Json& index : formats::value_in(uv_table, "/index")) {
    if (const std::string name = formats::text_in(index, "/name"); !name.empty()) {
      std::vector<formats::Login> logins;
      indexes.push_back({name, formats::take_login(formats::text_in(index, "/url"), logins),
                         formats::value_in(index, "/default") == true
                             ? project::IndexEntry::Role::default_index
                             : project::IndexEntry::Role::extra});
    }
  }
  return indexes;
}

}  // namespace gpuready::install
