#include "setup/saved_environment.h"

#include "plan/project_settings.h"
#include "system/host.h"
#include "util/paths.h"

namespace gpuready {

namespace {

Result<ProjectSettings> settings_in(const std::string& folder) {
  const std::string path = join_path(folder, "pyproject.toml");
  const auto text = read_text(path);
  // Passing over a file that cannot be read would start the job without its settings.
  if (!text && (file_size(path) || link_target(path))) {
    return fail("{}: {}", path, text.error().message);
  }
  if (!text || !contains(*text, "gpuready")) {
    return ProjectSettings();
  }
  return ProjectSettings::parse(*text).map_error(
      [&](const Error& error) { return Error{compose("{}: {}", path, error.message)}; });
}

}  // namespace

Result<std::optional<SavedEnvironment>> find_saved_environment(const std::string& folder) {
  for (std::string place = absolute_path(folder);; place = parent_of(place)) {
    const auto own = settings_in(place);
    const auto separate = settings_in(join_path(place, k_separate_folder));
    if (!own || !separate) {
      return fail((own ? separate : own).error());
    }
    // The user's own settings are always in the folder's pyproject.toml.
    const ProjectSettings& planned = separate->torch ? *separate : *own;
    if ((planned.torch || !own->env.empty()) && file_name(place) != k_separate_folder) {
      const std::string environment = join_path(place, ".venv");
      return SavedEnvironment{
          place, planned.shell.merged(own->env, place),
          exists(environment + "/bin/activate") ? std::optional(environment) : std::nullopt};
    }
    if (place == "/") {
      return std::nullopt;
    }
  }
}

VariableChanges SavedEnvironment::variables() const {
  ShellSettings activated = settings;
  // An environment that the user has activated is the one that is meant.
  if (virtual_environment && !variable("VIRTUAL_ENV")) {
    Strings& path = activated.prepend["PATH"];
    path.insert(path.begin(), *virtual_environment + "/bin");
    activated.set["VIRTUAL_ENV"] = *virtual_environment;
  }
  return activated.applied_to(all_variables());
}

Result<VariableChanges> saved_variables(const std::string& folder) {
  const bool in_image = variable("APPTAINER_CONTAINER") || variable("SINGULARITY_CONTAINER");
  return find_saved_environment(folder).map([&](const std::optional<SavedEnvironment>& saved) {
    return saved && !in_image && variable(std::string(k_applied_mark)) != saved->folder ? saved->variables()
                                                                                        : VariableChanges();
  });
}

}  // namespace gpuready
