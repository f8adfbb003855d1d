#include "repair/inputs.h"

#include "formats/json.h"
#include "formats/json_values.h"
#include "formats/packaging/version_ranges.h"
#include "os/files.h"
#include "plan/problem.h"
#include "probe/python/index_config.h"
#include "project/project_folder.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::repair {
namespace {

Result<void> read_project_in(const std::optional<std::string>& project_folder,
                             const catalog::Catalog& catalog, RepairInputs& inputs) {
  const std::string folder = project_folder.value_or(inputs.python.prefix);
  project::ProjectRequest request{.folder = folder,
                                  .looks_for_files = project_folder.has_value(),
                                  .reads_package = project_folder.has_value(),
                                  .platform = inputs.python.platform,
                                  .torch_index = catalog.torch.index,
                                  .conda = &inputs.stacks.conda};
  inputs.project_folder = project_folder;
  inputs.managed = {};
  if (project_folder) {
    inputs.managed = TRY(install::ManagedProject::open(folder));
    request.pyproject = inputs.managed.stored;
    auto separate = TRY(install::ManagedProject::open(join_path(folder, plan::k_separate_folder)));
    if (separate.text) {
      inputs.managed = std::move(separate);
    }
    request.requirement_files = filtered(inputs.managed.settings.requirement_files, [&](const auto& path) {
      return os::exists(join_path(folder, path));
    });
    request.extras = inputs.managed.settings.extras;
    request.groups = inputs.managed.settings.groups;
  }
  install::add_machine_files(request, inputs.python.prefix);
  project::ProjectTools no_tools;
  inputs.project = TRY(project::read_project(request, no_tools));
  return {};
}

// Whether most of what the project lists is installed. Otherwise the command was merely typed in its folder.
bool uses_environment(const project::Project& project, const snapshot::Environment& environment) {
  const Strings names = project::names_of(project.all().dependencies);
  const Strings installed =
      filtered(names, [&](const std::string& name) { return environment.package(name) != nullptr; });
  return installed.size() * 2 >= names.size();
}

Result<void> choose_project(const snapshot::Environment& environment, const setup::ProjectSearch& search,
                            const catalog::Catalog& catalog, RepairInputs& inputs) {
  const std::string around = parent_of(inputs.python.prefix);
  const bool is_inside =
      file_name(inputs.python.prefix) == ".venv" || !project::project_files_in(around).empty();
  const auto folder = !search.named && is_inside ? around : TRY(search.find());
  if (folder && (search.named || is_inside)) {
    TRY(search.require_trusted(*folder, project::project_files_in(*folder)));
    return read_project_in(*folder, catalog, inputs);
  }
  if (folder && search.require_trusted(*folder, project::project_files_in(*folder)) &&
      read_project_in(*folder, catalog, inputs) && uses_environment(inputs.project, environment)) {
    return {};
  }
  return read_project_in(std::nullopt, catalog, inputs);
}

// What uv.toml says for `uv pip`, which `uv sync` and so setup do not read.
void add_uv_pip_settings(RepairInputs& inputs) {
  for (const formats::Json& file : probe::uv_settings(inputs.project_folder)) {
    if (formats::value_in(file, "/no-index") == true || formats::value_in(file, "/pip/no-index") == true) {
      inputs.project.copied.settings["no-index"] = true;
    }
    if (const std::string url = formats::text_in(file, "/pip/index-url");
        !url.empty() && !probe::default_index_in_variables()) {
      inputs.project.copied.add({.indexes = {{"", formats::take_login(url, inputs.project.logins),
                                              project::IndexEntry::Role::default_index}}});
    }
  }
}

// Extras, groups and further files of requirements. It is not known which of them were installed.
std::vector<project::Dependency> optional_lines(const RepairInputs& inputs) {
  std::vector<project::Dependency> lines =
      mapped(inputs.project.optional_requirements, [](const formats::Requirement& line) {
        return project::Dependency{line, "pyproject.toml"};
      });
  Strings files = inputs.project.unused_files;
  append(files, os::glob_paths(join_path(inputs.project.folder, "constraints*.txt")));
  for (const std::string& file : files) {
    project::ProjectTools no_tools;
    if (const auto other = project::read_project({.folder = inputs.project.folder,
                                                  .requirement_files = {file},
                                                  .reads_package = false,
                                                  .platform = inputs.python.platform,
                                                  .conda = &inputs.stacks.conda},
                                                 no_tools)) {
      append(lines, other->copied.dependencies);
      append(lines, other->copied.constraints);
    }
  }
  return lines;
}

std::vector<project::Dependency> conda_pins(const std::string& prefix) {
  const std::string text = os::read_text(prefix + "/conda-meta/pinned").value_or("");
  std::vector<project::Dependency> pins;
  for (const std::string_view line : lines(text)) {
    const std::string_view name = trim(line).substr(0, trim(line).find_first_of(" <>=!~"));
    const auto range = formats::from_conda_range(trim(trim(line).substr(name.size())));
    if (const auto pin =
            project::parse_dependency(std::string(name) + range.value_or(""), "conda-meta/pinned")) {
      pins.push_back(*pin);
    }
  }
  return pins;
}

void collect_pins(const snapshot::Environment& environment, RepairInputs& inputs) {
  const formats::MarkerValues markers = formats::marker_values(inputs.python.version, inputs.python.platform);
  const auto applies = [&](const formats::Requirement& line) {
    return formats::evaluate_marker(line.marker, markers) != false;
  };
  project::Declarations declared = inputs.project.all();
  inputs.overrides = declared.overrides;
  append(declared.dependencies, declared.constraints);
  append(declared.dependencies, conda_pins(inputs.python.prefix));
  append(declared.dependencies, filtered(optional_lines(inputs), [&](const project::Dependency& line) {
           const snapshot::Package* package = environment.package(line.name);
           return package != nullptr && line.accepts(package->version);
         }));
  std::erase_if(declared.dependencies,
                [&](const auto& line) { return has_name(inputs.overrides, line.name); });
  append(declared.dependencies, inputs.overrides);
  inputs.pins = filtered(declared.dependencies,
                         [&](const auto& line) { return applies(line) && !line.specifiers.empty(); });
}

}  // namespace

const project::Dependency* RepairInputs::pin_against(const std::string& name,
                                                     const std::string& version) const {
  return first(pins, [&](const project::Dependency& pin) {
    return pin.name == name && !plan::accepts_release(pin, version);
  });
}

Result<RepairInputs> read_repair_inputs(const snapshot::Environment& environment,
                                        const probe::ProbeRequest& probe, const setup::ProjectSearch& search,
                                        const std::optional<std::string>& torch_index,
                                        const catalog::Catalog& catalog) {
  RepairInputs inputs{TRY(probe::requested_python(probe)), probe,
                      TRY(catalog::StackKnowledge::load(catalog))};
  TRY(choose_project(environment, search, catalog, inputs));
  const std::string synced =
      join_path(inputs.project.folder, os::variable("UV_PROJECT_ENVIRONMENT").value_or(".venv"));
  if (inputs.project_folder && os::exists(inputs.managed.lock_path()) &&
      os::identity_of(synced) == os::identity_of(inputs.python.prefix)) {
    inputs.locked = TRY(os::read_text(inputs.managed.lock_path())
                            .and_then(project::parse_lock_file)
                            .map_error(project::error_in(inputs.managed.lock_path())));
  }
  inputs.torch_index = formats::take_login(torch_index.value_or(catalog.torch.index), inputs.project.logins);
  add_uv_pip_settings(inputs);
  Strings pip_indexes = inputs.managed.settings.pip_indexes;
  inputs.indexes = install::complete_indexes(inputs.project, inputs.managed.stored_indexes(), pip_indexes,
                                             catalog, inputs.python.prefix);
  collect_pins(environment, inputs);
  return inputs;
}

Strings dependents_of(const std::string& name, const snapshot::Environment& environment) {
  return project::names_of(filtered(environment.packages, [&](const snapshot::Package& other) {
    // The first test is only much quicker.
    return any(other.requirements,
               [&](const std::string& line) { return formats::normalize_name(line).starts_with(name); }) &&
           has_name(requirements_of(other, environment.python), name);
  }));
}

std::vector<formats::Requirement> requirements_of(const snapshot::Package& package,
                                                  const snapshot::Python& python, const std::string& extra) {
  formats::MarkerValues markers = formats::marker_values(python.version, python.platform);
  markers["extra"] = extra;
  std::vector<formats::Requirement> requirements;
  for (const std::string& line : package.requirements) {
    if (!extra.empty() && !contains(split_once(line, ";").second, "extra")) {
      continue;
    }
    auto requirement = formats::Requirement::parse(line);
    if (requirement && formats::evaluate_marker(requirement->marker, markers) == true) {
      requirements.push_back(std::move(*requirement));
    }
  }
  return requirements;
}

}  // namespace gpuready::repair
