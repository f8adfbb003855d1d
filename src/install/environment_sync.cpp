#include "install/environment_sync.h"

#include "os/terminal.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::install {
namespace {

Strings names_not_in(const Strings& names, const Strings& others) {
  return filtered(names, [&](const std::string& name) { return !has(others, name); });
}

std::string unused_backup_name(const std::string& folder) {
  std::string name = folder + ".before-gpuready";
  for (int number = 2; !os::is_absent(name); ++number) {
    name = fmt::format("{}.before-gpuready-{}", folder, number);
  }
  return name;
}

}  // namespace

EnvironmentSync::EnvironmentSync(const Uv& uv, std::string project_folder, ProjectEnvironment environment,
                                 plan::PythonOption python, Strings sync_flags)
    : m_uv(uv),
      m_project_folder(std::move(project_folder)),
      m_environment(std::move(environment)),
      m_python(std::move(python)),
      m_sync_flags(std::move(sync_flags)) {}

EnvironmentSync::~EnvironmentSync() {
  if (m_backup) {
    os::remove_tree(m_environment.folder());
    if (const auto restored = os::rename_path(*m_backup, m_environment.folder()); !restored) {
      os::print_to_stderr(restored.error().message);
    }
  }
}

os::Command EnvironmentSync::sync_command(const Strings& deferred, const Strings& arguments) const {
  Strings words{"sync", "--inexact", "--frozen", "--python", m_environment.interpreter()};
  append(words, m_sync_flags);
  for (const std::string& name : deferred) {
    append(words, {"--no-install-package", name});
  }
  append(words, arguments);
  os::Command command = m_uv.command(m_project_folder, words);
  command.variables["UV_PROJECT_ENVIRONMENT"] = m_environment.folder();
  return command;
}

bool EnvironmentSync::is_synced(const Strings& deferred) const {
  return m_environment.python() && run_checked(sync_command(deferred, {"--check", "--offline"}));
}

StepResult EnvironmentSync::create() const {
  const std::string& folder = m_environment.folder();
  const StepResult created = run_uv_step(
      m_uv.command(m_project_folder, {"venv", "--quiet", "--no-project", "--allow-existing", "--prompt",
                                      std::string(file_name(parent_of(folder))), "--python",
                                      m_python.interpreter.value_or(m_python.version), folder}));
  return created && !m_environment.python() ? fail("uv made no working environment in {folder}", folder)
                                            : created;
}

StepResult EnvironmentSync::prevent_replacement() const {
  const auto would_replace = [&] {
    const auto dry_run =
        os::run_command(sync_command({}, {"--dry-run", "--offline", "--output-format", "json"}));
    return dry_run && would_replace_environment(*dry_run);
  };
  // After a patch upgrade of the base Python, uv rejects the environment until pyvenv.cfg is updated.
  if (would_replace() && (!m_environment.refresh_python_version() || would_replace())) {
    return fail(
        "uv would delete {folder} and make it again, since its Python does not suit the project; move it "
        "away or use another --dir",
        m_environment.folder());
  }
  return {};
}

StepResult EnvironmentSync::prepare(const Strings& previous_packages) {
  const bool is_ours = m_environment.owner() != ProjectEnvironment::Owner::user;
  const bool lacks_package_list = is_ours && !m_environment.managed_packages();
  m_may_be_damaged = m_environment.was_interrupted() || lacks_package_list;
  if (lacks_package_list && !m_environment.package_names().empty()) {
    TRY(m_environment.record_managed_packages(previous_packages));
  }
  if (is_ours && m_environment.series().value_or(m_python.series) != m_python.series) {
    const std::string backup = unused_backup_name(m_environment.folder());
    TRY(os::rename_path(m_environment.folder(), backup));
    m_backup = backup;
  }
  const auto python = m_environment.python();
  if (!is_ours && !python) {
    return fail("{folder} is not a working environment", m_environment.folder());
  }
  const bool needs_creating =
      is_ours &&
      (!python || m_may_be_damaged ||
       (m_python.interpreter && os::real_path(*m_python.interpreter) != os::real_path(python->interpreter)));
  TRY(m_environment.begin_change());
  if (needs_creating) {
    TRY(create());
  }
  return prevent_replacement();
}

StepResult EnvironmentSync::sync(const Strings& deferred, const Strings& reinstall,
                                 const os::VariableChanges& variables) const {
  Strings arguments;
  for (const std::string& name : reinstall) {
    append(arguments, {"--reinstall-package", name});
  }
  os::Command command = sync_command(deferred, arguments);
  command.errors = os::Command::Errors::also_shown;
  command.variables.insert(variables.begin(), variables.end());
  return run_uv_step(command);
}

StepResult EnvironmentSync::install(const Strings& planned, const Strings& deferred, const Strings& keep,
                                    const os::VariableChanges& variables) const {
  Strings managed = m_environment.managed_packages().value_or(Strings());
  Strings damaged;
  if (m_may_be_damaged) {
    Strings suspects = planned;
    append(suspects, managed);
    damaged = m_environment.prepare_reinstall(suspects);
  }
  // Record the new packages first, so that the list is complete even if the installation is killed.
  append(managed, names_not_in(planned, m_environment.package_names()));
  TRY(m_environment.record_managed_packages(managed));
  TRY(sync(deferred, damaged, variables));
  const Strings stale = m_environment.unneeded_among(names_not_in(names_not_in(managed, planned), keep));
  if (stale.empty()) {
    return {};
  }
  Strings arguments{"pip", "uninstall", "--no-config", "--python", m_environment.interpreter()};
  append(arguments, stale);
  os::Command uninstall = m_uv.command(m_project_folder, arguments);
  uninstall.errors = os::Command::Errors::also_shown;
  TRY(run_uv_step(uninstall));
  TRY(m_environment.record_managed_packages(names_not_in(managed, stale)));
  // NVIDIA's packages for CUDA 12 and 13 share some paths, so removing one set damages the other.
  damaged = m_environment.prepare_reinstall(planned);
  return damaged.empty() && is_synced(deferred) ? StepResult() : sync(deferred, damaged, variables);
}

void EnvironmentSync::commit() {
  m_environment.end_change();
  if (const auto backup = std::exchange(m_backup, std::nullopt)) {
    if (os::link_target(*backup) || ProjectEnvironment(*backup).has_user_content()) {
      os::print_to_stderr(tr("The earlier environment is kept in {folder}, since you added to it.", *backup));
    } else {
      os::remove_tree(*backup);
    }
  }
}

}  // namespace gpuready::install
