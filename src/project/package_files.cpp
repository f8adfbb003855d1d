#include "project/package_files.h"

#include "formats/packaging/requirements_file.h"
#include "formats/toml_document.h"
#include "formats/toml_update.h"
#include "os/files.h"
#include "project/translations.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::project {
namespace {

// Nothing for a setup.py that does not build a package: some are scripts that install or download things.
std::optional<std::string> read_setup_py(const std::string& folder) {
  std::string text = os::read_text(folder + "/setup.py").value_or("");
  if (!contains(text, "setuptools") && !contains(text, "distutils") && !contains(text, "skbuild")) {
    return std::nullopt;
  }
  return text;
}

using StaticRequirements = Result<std::optional<Strings>>;

// Nothing if a file has a pip option, because only the build backend knows how it treats those.
StaticRequirements requirements_in_files(const Strings& names, const std::string& folder) {
  Strings texts;
  for (const std::string& name : names) {
    const std::string path = join_path(folder, trim(name));
    const auto parsed =
        TRY(os::read_text(path).and_then(formats::parse_requirements_file).map_error(error_in(path)));
    for (const formats::RequirementsLine& line : parsed) {
      if (line.requirement.empty()) {
        return std::nullopt;
      }
      texts.push_back(line.requirement);
    }
  }
  return texts;
}

// Reads the dynamic fields that setuptools or hatch take from files, and removes those fields from `dynamic`.
Result<void> read_dynamic_files(formats::Json& pyproject, Strings& dynamic, const std::string& folder) {
  const formats::Json setuptools = formats::value_in(pyproject, "/tool/setuptools/dynamic");
  const formats::Json hatch = formats::value_in(pyproject, "/tool/hatch/metadata/hooks/requirements_txt");
  Strings unread;
  const auto fill = [&](const std::string& field, const Strings& files, formats::Json& into) {
    return requirements_in_files(files, folder).map([&](const std::optional<Strings>& texts) {
      into = texts.value_or(Strings());
      std::erase(dynamic, field);
      if (!texts) {
        unread.push_back(field);
      }
    });
  };
  Strings files = formats::texts_in(setuptools, "/dependencies/file");
  append(files, formats::texts_in(hatch, "/files"));
  if (has(dynamic, "dependencies") && !files.empty()) {
    TRY(fill("dependencies", files, pyproject["project"]["dependencies"]));
  }
  for (const formats::Json* table : {&setuptools, &hatch}) {
    for (const auto& extra : formats::value_in(*table, "/optional-dependencies").items()) {
      formats::merge_values(pyproject["project"],
                            {{"optional-dependencies", {{extra.key(), formats::Json::array()}}}});
      TRY(fill("optional-dependencies", formats::texts_in(extra.value(), table == &hatch ? "" : "/file"),
               pyproject["project"]["optional-dependencies"][extra.key()]));
    }
  }
  append(dynamic, unread);
  return {};
}

StaticRequirements setup_cfg_list(const std::string& value, const std::string& folder) {
  if (value.starts_with("file:")) {
    return requirements_in_files(mapped(split(std::string_view(value).substr(5), ','),
                                        [](std::string_view name) { return std::string(name); }),
                                 folder);
  }
  Strings texts;
  // In a one-line value, semicolons separate requirements. With quotes, a semicolon starts a marker.
  const bool is_one_line = value.find_first_of("\n'\"") == std::string::npos;
  for (const std::string_view line : split(value, is_one_line ? ';' : '\n')) {
    texts.emplace_back(trim(split_once(line, " #").first));
  }
  return texts;
}

// Builds [project] from setup.cfg. Null if that file lacks the dependencies, or if setup.py may replace them.
Result<formats::Json> read_setup_cfg(const std::string& folder, const std::string& script) {
  auto settings = formats::parse_settings(os::read_text(folder + "/setup.cfg").value_or(""), "\n");
  const auto is_computed = [](const auto& entry) {
    return entry.first.starts_with("options") && contains(entry.second, "%(");
  };
  if (!settings.contains("metadata.name") || !settings.contains("options.install_requires") ||
      contains(script, "install_requires") || contains(script, "extras_require") ||
      any(settings, is_computed)) {
    return formats::Json();
  }
  formats::Json project = {{"name", settings["metadata.name"]},
                           {"requires-python", settings["options.python_requires"]}};
  if (formats::Version::parse(settings["metadata.version"])) {
    project["version"] = settings["metadata.version"];
  }
  for (const auto& [key, value] : settings) {
    const std::string extra(split_once(key, "options.extras_require.").second);
    if (extra.empty() && key != "options.install_requires") {
      continue;
    }
    const auto texts = TRY(setup_cfg_list(value, folder));
    if (!texts) {
      return formats::Json();
    }
    formats::Json& list = extra.empty() ? project["dependencies"] : project["optional-dependencies"][extra];
    list = *texts;
  }
  return project;
}

formats::Json project_from_metadata(const formats::PackageMetadata& metadata) {
  formats::Json project = {{"name", metadata.name},
                           {"version", metadata.version},
                           {"requires-python", metadata.requires_python},
                           {"dependencies", formats::Json::array()}};
  const formats::MarkerValues on_linux{{"os_name", "posix"}};
  for (const std::string& extra : metadata.extras) {
    project["optional-dependencies"][formats::normalize_name(extra)] = formats::Json::array();
  }
  for (const std::string& text : metadata.requirements) {
    const auto parsed = formats::Requirement::parse(text);
    if (!parsed || !contains(parsed->marker, "extra ==")) {
      project["dependencies"].push_back(text);
      continue;
    }
    for (const std::string& extra : mapped(metadata.extras, formats::normalize_name)) {
      formats::Requirement requirement = *parsed;
      requirement.marker = evaluate_extras(parsed->marker, {extra});
      if (requirement.marker.empty() || formats::evaluate_marker(requirement.marker, on_linux) != false) {
        project["optional-dependencies"][extra].push_back(requirement_text(requirement));
      }
    }
  }
  return project;
}

Result<PackageDescription> describe_poetry_package(PackageDescription package, const std::string& folder) {
  const formats::Json poetry = formats::value_in(package.pyproject, "/tool/poetry");
  package.pyproject =
      TRY(with_poetry_translated(package.pyproject).map_error(error_in(folder + "/pyproject.toml")));
  package.is_standard = false;
  package.can_be_built &=
      formats::value_in(poetry, "/package-mode") != false &&
      (poetry.contains("packages") || has_module_named(folder, package_name_in(package.pyproject)));
  return package;
}

}  // namespace

Result<formats::Json> read_toml_file(const std::string& path) {
  if (os::is_absent(path)) {
    return formats::Json();
  }
  return os::read_text(path).and_then(formats::parse_toml).map_error(error_in(path));
}

formats::Json pyproject_in(const std::string& folder) {
  return read_toml_file(join_path(folder, "pyproject.toml")).value_or(formats::Json());
}

std::string package_name_in(const formats::Json& pyproject) {
  return formats::normalize_name(formats::text_in(pyproject, "/project/name"));
}

bool has_module_named(const std::string& folder, const std::string& package) {
  const std::string module = replace_all(formats::normalize_name(package), "-", "_");
  return !module.empty() && any(Strings{"", "/src"}, [&](const std::string& place) {
    return os::is_folder(fmt::format("{}{}/{}", folder, place, module)) ||
           os::exists(fmt::format("{}{}/{}.py", folder, place, module));
  });
}

Result<PackageDescription> describe_package(const std::string& folder, const formats::Json& pyproject,
                                            bool needs_extras, const Project& project,
                                            const ProjectTools& tools) {
  PackageDescription package{pyproject.is_object() ? pyproject : formats::Json::object()};
  auto script = read_setup_py(folder);
  const bool has_table = formats::value_in(pyproject, "/project").is_object();
  const bool has_backend = pyproject.contains("build-system");
  // setuptools would take the name and dependencies from the [project] that setup created, not from setup.py.
  if (script && !has_backend && formats::value_in(pyproject, "/tool/gpuready/created") == true) {
    script.reset();
    package.left_out.push_back(tr(
        "setup.py: the pyproject.toml that gpuready made hides it. To install it, move that file and uv.lock "
        "away"));
  }
  package.can_be_built = has_backend || script;
  package.builds_with_torch =
      script && (contains(*script, "\nimport torch") || contains(*script, "\nfrom torch"));
  if (has_poetry_settings(pyproject)) {
    return describe_poetry_package(std::move(package), folder);
  }
  Strings dynamic = formats::texts_in(pyproject, "/project/dynamic");
  if (has_table) {
    package.is_standard = !has(dynamic, "dependencies") && (has_backend || !script);
    TRY(read_dynamic_files(package.pyproject, dynamic, folder));
    // A project that has moved to uv may still have its old PDM tables.
    if (has_pdm_settings(pyproject) && !os::exists(folder + "/uv.lock")) {
      package.pyproject = with_pdm_translated(package.pyproject, package.left_out);
      package.is_standard = false;
      package.can_be_built &= formats::value_in(pyproject, "/tool/pdm/distribution") != false;
    }
  } else {
    const auto from_cfg = TRY(read_setup_cfg(folder, script.value_or("")));
    package.can_be_built = script || contains(os::read_text(folder + "/setup.cfg").value_or(""), "[options");
    package.is_standard = !package.can_be_built && !has_backend;
    if (!from_cfg.is_null()) {
      package.pyproject["project"] = from_cfg;
      package.file = "setup.cfg";
    } else if (package.can_be_built) {
      dynamic = {"dependencies", "optional-dependencies"};
    }
  }
  package.has_unread_dependencies = has(dynamic, "dependencies");
  package.has_unread_extras = has(dynamic, "optional-dependencies");
  if (package.has_unread_dependencies && script) {
    package.file = "setup.py";
  }
  if (tools.build_metadata &&
      (package.has_unread_dependencies || (package.has_unread_extras && needs_extras))) {
    const BuiltMetadata built = TRY(tools.build_metadata(folder, project));
    package.pyproject["project"] = project_from_metadata(built.metadata);
    package.builds_with_torch |= built.imports_torch;
    package.has_unread_dependencies = package.has_unread_extras = false;
  }
  return package;
}

}  // namespace gpuready::project
