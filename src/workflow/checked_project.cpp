#include "workflow/checked_project.h"

#include "checks/checks.h"
#include "os/files.h"
#include "os/variables.h"
#include "probe/python/interpreter.h"
#include "snapshot/gpus.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::workflow {
namespace {

bool has_venv(const std::string& folder) {
  const std::string path = join_path(folder, ".venv");
  return os::is_folder(path) || os::link_target(path);
}

// conda activates its base environment in every shell, so that one does not count as the user's choice.
std::optional<std::string> activated_environment() {
  const auto active = probe::active_environment();
  const bool is_base =
      active && active == os::variable("CONDA_PREFIX") &&
      (os::variable("CONDA_DEFAULT_ENV") == "base" || os::is_folder(join_path(*active, "condabin")));
  return is_base ? std::nullopt : active;
}

}  // namespace

Result<CheckedProject> CheckedProject::find(setup::ProjectSearch search,
                                            const std::optional<std::string>& python) {
  // If --python names a .venv, the folder around it is the project.
  if (python && !search.named && os::exists(*python)) {
    if (const auto named = probe::describe_python(*python); named && file_name(named->prefix) == ".venv") {
      search.named = parent_of(named->prefix);
    }
  }
  const auto folder = search.find();
  if (!folder) {
    return fail(folder.error());
  }
  CheckedProject project;
  // An image has its own Python, and sees the host's project only because Apptainer mounts it.
  project.m_folder = setup::is_inside_image() && !search.named ? "" : folder->value_or("");
  if (!project.m_folder.empty()) {
    const bool has_environment = python || (!search.named && activated_environment());
    if (has_environment && !search.require_trusted_settings(project.m_folder)) {
      project.m_remarks.push_back(
          tr("Its settings are another user's, and were not read; `{command}` reads them.",
             search.command_naming(project.m_folder)));
    } else if (auto saved = setup::read_saved_environment(project.m_folder, search)) {
      project.m_saved = std::move(*saved);
    } else {
      return fail(saved.error());
    }
  }
  if (python) {
    return project;
  }
  return project.choose_environment(search).map([&] { return std::move(project); });
}

Result<void> CheckedProject::choose_environment(const setup::ProjectSearch& search) {
  std::string place = search.start();
  while (!has_venv(place) && is_under(place, m_folder)) {
    place = parent_of(place);
  }
  if (!has_venv(place) && !(m_saved && m_saved->is_planned)) {
    // The code is in no project, or in one without an environment. Use the current folder's .venv.
    if (search.named || !has_venv(".")) {
      return {};
    }
    place = os::absolute_path(".");
  }
  const std::string environment = join_path(place, ".venv");
  const auto active = activated_environment();
  if (!active || search.named) {
    m_environment = environment;
    return search.require_trusted_environment(place);
  }
  if (os::exists(environment) && os::identity_of(*active) != os::identity_of(environment)) {
    m_remarks.push_back(
        tr("Its .venv was not read, because another environment is active; `{command}` reads it.",
           search.command_naming(place)));
  }
  return {};
}

std::optional<snapshot::TargetFlags> CheckedProject::saved_target(const snapshot::Snapshot& snapshot,
                                                                  const catalog::Catalog& catalog) const {
  const snapshot::Machine& machine = snapshot.machine;
  if (!m_saved || !m_saved->target || !snapshot::machine_gpus(machine, catalog).empty() ||
      machine.driver.module_loaded || machine.driver.device_nodes ||
      check_local_driver(snapshot, catalog).count(report::Severity::error) > 0) {
    return std::nullopt;
  }
  snapshot::TargetFlags target = *m_saved->target;
  // A toolkit that setup installed into the environment replaces the target's.
  if (const auto home = m_saved->settings.set.find("CUDA_HOME");
      home != m_saved->settings.set.end() && is_under(home->second, join_path(m_folder, ".venv"))) {
    target.toolkit.reset();
  }
  return target;
}

std::vector<report::Row> CheckedProject::summary_rows() const {
  Strings remarks = m_remarks;
  if (m_saved && !m_saved->settings.empty() && !setup::is_applied(m_folder)) {
    // untranslated: a command
    const std::string command =
        fmt::format("eval \"$(gpuready env{})\"",
                    m_folder == os::absolute_path(".") ? "" : " --dir " + shell_quote(m_folder));
    remarks.push_back(
        tr("This shell was judged without its saved variables. `gpuready run` sets them, and so does "
           "`{command}`.",
           command));
  }
  if (m_folder.empty() || (remarks.empty() && !m_saved && !m_environment)) {
    return {};
  }
  return {{tr("Project"),
           remarks.empty() ? m_folder : tr("{folder}. {remarks}", m_folder, join_sentences(remarks))}};
}

report::Report check_local_driver(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog) {
  return checks::run_topics({snapshot, snapshot::target_of(snapshot, catalog), catalog},
                            {checks::Topic::driver});
}

}  // namespace gpuready::workflow
