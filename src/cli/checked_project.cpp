#include "cli/checked_project.h"

#include "os/files.h"
#include "os/host.h"
#include "probe/python/interpreter.h"
#include "snapshot/gpus.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

bool has_venv(const std::string& folder) {
  const std::string path = join_path(folder, ".venv");
  return os::is_folder(path) || os::link_target(path);
}

report::Report judge_own_driver(const snapshot::Snapshot& snapshot, const catalog::Catalog& catalog) {
  report::Report report;
  checks::check_driver({snapshot, snapshot::target_of(snapshot, catalog), catalog}, report);
  return report;
}

// conda activates its base environment in every shell, so that one says nothing of what the user means.
std::optional<std::string> chosen_environment() {
  const auto active = probe::active_environment();
  const bool is_base =
      active && active == os::variable("CONDA_PREFIX") &&
      (os::variable("CONDA_DEFAULT_ENV") == "base" || os::is_folder(join_path(*active, "condabin")));
  return is_base ? std::nullopt : active;
}

}  // namespace

Result<CheckedProject> CheckedProject::find(setup::ProjectSearch search,
                                            const std::optional<std::string>& python) {
  // To name a project's .venv is to name the project.
  if (const auto named = python && !search.named ? probe::describe_python(*python) : fail("none");
      named && file_name(named->prefix) == ".venv" && os::exists(*python)) {
    search.named = parent_of(named->prefix);
  }
  const auto folder = search.find();
  if (!folder) {
    return fail(folder.error());
  }
  CheckedProject project;
  // An image has its own Python, and sees the host's project only because Apptainer mounts it.
  project.m_folder = setup::is_inside_image() && !search.named ? "" : folder->value_or("");
  if (!project.m_folder.empty()) {
    const bool has_environment = python || (!search.named && chosen_environment());
    if (has_environment && !search.require_trusted_settings(project.m_folder)) {
      project.m_remarks.push_back(
          fmt::format("Its settings are another user's, and were not read; `{}` reads them.",
                      search.command_naming(project.m_folder)));
    } else if (auto saved = setup::read_saved_environment(project.m_folder, search)) {
      project.m_saved = std::move(*saved);
    } else {
      return fail(saved.error());
    }
  }
  return (python ? Result<void>() : project.choose_environment(search)).map([&] {
    return std::move(project);
  });
}

Result<void> CheckedProject::choose_environment(const setup::ProjectSearch& search) {
  std::string place = search.start();
  while (!has_venv(place) && is_under(place, m_folder)) {
    place = parent_of(place);
  }
  if (!has_venv(place) && !(m_saved && m_saved->is_planned)) {
    // A folder of code that is in no project, or in one without an environment, goes with the current one.
    if (search.named || !has_venv(".")) {
      return {};
    }
    place = os::absolute_path(".");
  }
  const std::string environment = join_path(place, ".venv");
  const auto active = chosen_environment();
  if (!active || search.named) {
    m_environment = environment;
    return search.require_trusted_environment(place);
  }
  if (os::exists(environment) && os::identity_of(*active) != os::identity_of(environment)) {
    m_remarks.push_back(
        fmt::format("Its .venv was not read, because another environment is active; `{}` reads it.",
                    search.command_naming(place)));
  }
  return {};
}

std::optional<snapshot::TargetFlags> CheckedProject::target_for(const snapshot::Snapshot& snapshot,
                                                                const catalog::Catalog& catalog) const {
  const snapshot::Machine& machine = snapshot.machine;
  if (!m_saved || !m_saved->target || !snapshot::machine_gpus(machine, catalog).empty() ||
      machine.driver.module_loaded || machine.driver.device_nodes ||
      judge_own_driver(snapshot, catalog).count(report::Severity::error) > 0) {
    return std::nullopt;
  }
  snapshot::TargetFlags target = *m_saved->target;
  // Then setup installed a toolkit into the environment, in place of the target's.
  if (const auto home = m_saved->settings.set.find("CUDA_HOME");
      home != m_saved->settings.set.end() && is_under(home->second, join_path(m_folder, ".venv"))) {
    target.toolkit.reset();
  }
  return target;
}

std::vector<report::Row> CheckedProject::rows() const {
  Strings remarks = m_remarks;
  if (m_saved && !m_saved->settings.empty() && !setup::is_applied(m_folder)) {
    remarks.push_back(fmt::format(
        "This shell was judged without its saved variables. `gpuready run` sets them, and so does `eval "
        "\"$(gpuready env{})\"`.",
        m_folder == os::absolute_path(".") ? "" : " --dir " + shell_quote(m_folder)));
  }
  if (m_folder.empty() || (remarks.empty() && !m_saved && !m_environment)) {
    return {};
  }
  return {{"Project", remarks.empty() ? m_folder : fmt::format("{}. {}", m_folder, join(remarks, " "))}};
}

std::vector<report::Finding> warnings_without_gpu(const snapshot::Snapshot& snapshot,
                                                  const catalog::Catalog& catalog) {
  return filtered(judge_own_driver(snapshot, catalog).findings,
                  [](const report::Finding& finding) { return finding.severity != report::Severity::note; });
}

}  // namespace gpuready::cli
