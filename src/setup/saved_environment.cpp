#include "setup/saved_environment.h"

#include "os/files.h"
#include "os/variables.h"
#include "plan/project_settings.h"
#include "project/declarations.h"
#include "util/paths.h"

namespace gpuready::setup {
namespace {

// The owner is checked before and after reading, so that another user cannot swap the file in between.
Result<plan::ProjectSettings> read_settings(const std::string& folder, const std::string& name,
                                            const ProjectSearch& search) {
  const std::string path = join_path(folder, name);
  if (os::is_absent(path)) {
    return plan::ProjectSettings();
  }
  const auto trusted = search.require_trusted(folder, {name});
  const auto text = os::read_text(path);
  // Ignoring an unreadable file would start the job without its settings.
  if (!text && (os::file_size(path) || os::link_target(path))) {
    return fail("{path}: {reason}", path, text.error().message);
  }
  if (!text || !contains(*text, "gpuready")) {
    return plan::ProjectSettings();
  }
  TRY(trusted);
  TRY(search.require_trusted(folder, {name}));
  if (os::is_absent(path)) {
    return fail("{path}: it was removed while it was being read", path);
  }
  return plan::ProjectSettings::parse(*text).map_error(project::error_in(path));
}

}  // namespace

Result<std::optional<SavedEnvironment>> read_saved_environment(const std::string& folder,
                                                               const ProjectSearch& search) {
  TRY(search.require_trusted_settings(folder));
  const auto own = TRY(read_settings(folder, "pyproject.toml", search));
  const auto separate =
      TRY(read_settings(folder, join_path(plan::k_separate_folder, "pyproject.toml"), search));
  // The user's own settings are always in the folder's pyproject.toml.
  const plan::ProjectSettings& planned = separate.torch ? separate : own;
  if (!planned.torch && own.env.empty()) {
    return std::nullopt;
  }
  const std::string environment = join_path(folder, ".venv");
  return SavedEnvironment{
      folder, planned.shell.merged(own.env, folder),
      os::exists(environment + "/bin/activate") ? std::optional(environment) : std::nullopt,
      planned.torch.has_value(), planned.target};
}

Result<std::optional<SavedEnvironment>> find_saved_environment(const ProjectSearch& search) {
  const std::optional<std::string> folder = TRY(search.find());
  if (!folder) {
    return std::nullopt;
  }
  std::optional<SavedEnvironment> saved = TRY(read_saved_environment(*folder, search));
  if (saved && saved->virtual_environment) {
    TRY(search.require_trusted_environment(*folder));
  }
  return saved;
}

os::VariableChanges SavedEnvironment::variables() const {
  plan::ShellSettings activated = settings;
  // An environment that the user has activated takes precedence.
  if (virtual_environment && !os::variable("VIRTUAL_ENV")) {
    Strings& path = activated.prepend["PATH"];
    path.insert(path.begin(), *virtual_environment + "/bin");
    activated.set["VIRTUAL_ENV"] = *virtual_environment;
  }
  return activated.applied_to(os::all_variables());
}

Result<os::VariableChanges> saved_variables(const ProjectSearch& search) {
  if (is_inside_image()) {
    return os::VariableChanges();
  }
  const std::optional<SavedEnvironment> saved = TRY(find_saved_environment(search));
  if (!saved || is_applied(saved->folder)) {
    return os::VariableChanges();
  }
  os::VariableChanges changes = saved->variables();
  // The check, and any gpuready that the job starts, then trust the same project.
  if (search.named) {
    changes[std::string(k_project_variable)] = saved->folder;
  }
  return changes;
}

bool is_inside_image() {
  return os::variable("APPTAINER_CONTAINER") || os::variable("SINGULARITY_CONTAINER");
}

}  // namespace gpuready::setup
