// The steps of `setup`: read, plan, confirm, install and verify. `plan` stops after the second.
//
// Three facts show only during the installation: the Python cannot be downloaded, the project cannot be
// locked in place, or a build imports a module that it does not declare. Each of them leads to a new plan,
// which is confirmed again.
#include "setup/workflow.h"

#include "catalog/cause_ids.h"
#include "formats/json.h"
#include "install/installation.h"
#include "install/uv_tables.h"
#include "os/terminal.h"
#include "os/this_process.h"
#include "setup/build_host.h"
#include "setup/bundle.h"
#include "setup/planning_session.h"
#include "setup/project_search.h"
#include "setup/verification.h"
#include "util/line_diff.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

class Workflow {
public:
  Workflow(SetupOptions options, PlanningMachine machine, const catalog::StackKnowledge& stacks,
           const catalog::Catalog& catalog)
      : m_options(std::move(options)),
        m_machine(std::move(machine)),
        m_catalog(catalog),
        m_session(m_machine, stacks, catalog) {}

  Result<report::Report> plan() {
    TRY(read());
    TRY(resolve());
    if (m_resolution && m_options.mode == SetupMode::offline) {
      m_report.skip({cause::index_unreachable, cause::no_solution},
                    tr("--offline plans from the built-in data alone: no wheel was confirmed, no index was "
                       "asked, and dependencies were not resolved"));
    }
    if (const auto& file = m_inputs.project.unread_file) {
      m_report.skip({cause::no_solution},
                    tr("{file} computes dependencies, and --offline runs no code of the project", *file));
    }
    m_report.success =
        tr("Nothing was changed. `gpuready setup` with the same arguments carries this plan out.");
    if (m_resolution) {
      add_repository_problems(report::Severity::warning);
      report::Report host = check_host(report::Severity::warning);
      if (host.count(report::Severity::warning) > 0) {
        m_report.success =
            tr("Nothing was changed. Once this machine has what compiling needs, `gpuready setup` with "
               "the same arguments carries this plan out.");
      }
      m_report.merge(std::move(host));
    }
    return with_outcome(plan_report());
  }

  Result<report::Report> set_up(const SetupDialog& dialog) {
    m_dialog = &dialog;
    // An existing project is locked before it is read, so that no other run's changes are lost.
    m_lock = TRY(os::lock_folder(m_options.folder()));
    install::recover_project_files(os::absolute_path(m_options.folder()));
    TRY(read());
    TRY(find_plan());
    while (m_resolution && m_needs_install && os::interruption() == 0) {
      TRY(prepare_uv());
      TRY(attempt_install());
    }
    report::Report report = plan_report();
    if (m_has_shown_plan && dialog.is_preview_kept) {
      report.sections.clear();
    }
    return with_outcome(std::move(report));
  }

private:
  Result<void> read() {
    m_inputs = TRY(m_dialog == nullptr ? m_session.read(m_options) : m_session.read_for_install(m_options));
    return {};
  }

  Result<void> resolve() {
    PlanAttempt attempt = TRY(m_session.plan(m_options, m_inputs));
    m_inputs = std::move(attempt.inputs);
    m_resolution = std::move(attempt.outcome.resolution);
    m_needs_install = true;
    append(m_report.findings, attempt.outcome.warnings);
    append(m_report.findings, attempt.outcome.refusal.findings);
    if (!m_resolution) {
      return {};
    }
    const auto text =
        m_inputs.pyproject_for(m_resolution->stack, *m_resolution->problem, m_resolution->hints);
    if (!text && m_inputs.project.is_uv_project) {
      m_options.needs_separate_project = true;
      return plan_again(tr("The plan goes into {folder} instead of pyproject.toml: {reason}",
                           plan::k_separate_folder, text.error().message));
    }
    m_pyproject = TRY(text);
    return {};
  }

  Result<void> plan_again(const std::string& reason) {
    os::print_to_stderr(reason);
    m_report = {};
    TRY(read());
    return resolve();
  }

  Result<void> find_plan() {
    if (m_options.mode == SetupMode::from_bundle) {
      return take_plan_from_bundle();
    }
    const bool may_use_cache = m_options.mode == SetupMode::online && !m_options.upgrade && !m_options.newest;
    if (const auto saved = may_use_cache ? load_cached_plan(m_inputs, m_catalog) : std::nullopt) {
      if (auto restored = saved->restore(m_inputs, m_catalog);
          restored && m_session.uv_for(m_inputs.indexes)) {
        m_resolution = std::move(*restored);
        m_pyproject = saved->pyproject;
        return {};
      }
    }
    return resolve();
  }

  Result<void> take_plan_from_bundle() {
    os::defer_interruptions();
    const SavedPlan saved = TRY(read_bundle_plan(m_options.bundle));
    m_options.needs_separate_project = saved.is_separate;
    m_pyproject = saved.pyproject;
    m_is_built = true;
    if (saved.is_separate) {
      TRY(read());
    }
    m_resolution = TRY(open_bundle(m_options.bundle, saved, m_inputs, m_catalog, m_report));
    if (m_resolution) {
      m_uv = TRY(uv_from_bundle(m_options.bundle, saved, m_inputs.indexes, m_catalog, m_bundle_cache));
    }
    return {};
  }

  // Empty if there is no plan.
  report::Report plan_report() const {
    if (!m_resolution) {
      return {};
    }
    report::Report report = plan::report_plan(m_resolution->plan, m_resolution->stack, *m_resolution->problem,
                                              m_resolution->why_not_newer);
    report.attachments["plan"] = formats::json_text(formats::encode(m_resolution->plan));
    if (m_is_built) {
      std::erase_if(report.findings, [](const auto& finding) { return finding.id == cause::source_build; });
    }
    std::vector<report::Row>& rows = report.sections.front().rows;
    if (!m_inputs.project.files_read.empty()) {
      rows.insert(rows.begin(), {tr("Project"), format_list(m_inputs.project.files_read)});
    }
    for (const std::string& line : m_resolution->plan.left_out) {
      rows.push_back({tr("Left out"), line});
    }
    if (!m_inputs.project.is_uv_project) {
      rows.push_back({tr("Saved in"), tr("{folder}/, so that the project's own files stay as they are",
                                         plan::k_separate_folder)});
    } else if (const auto& old = m_inputs.managed.text; old && *old != m_pyproject) {
      report.sections.push_back(
          {tr("Changes to pyproject.toml"), {}, mapped(line_diff(*old, m_pyproject), without_credentials)});
    }
    return report;
  }

  report::Report with_outcome(report::Report report) const {
    report.success = m_report.success;
    report.merge(m_report);
    return report;
  }

  void skip_installation(const std::string& reason) {
    m_report.skip({cause::install_failed, cause::import_failed}, reason);
  }

  void add_repository_problems(report::Severity severity) {
    for (report::Finding finding : m_resolution->repository_problems) {
      finding.severity = severity;
      m_report.add(std::move(finding));
    }
  }

  report::Report check_host(report::Severity severity) const {
    return check_build_host(m_inputs, *m_resolution, m_machine.snapshot, m_machine.probe.files, severity);
  }

  // A build would fail only after gigabytes of torch are downloaded, so look for what it lacks first.
  void check_builds() {
    const std::vector<plan::ExtensionSource> builds = m_resolution->stack.builds();
    if (m_options.mode == SetupMode::online && !builds.empty()) {
      m_is_built = m_pyproject == m_inputs.managed.text && install_request().environment_sync().is_synced();
    }
    const std::string& platform = m_inputs.request.target.platform;
    const bool must_build = !builds.empty() && !m_is_built;
    const bool builds_here = must_build && platform == os::host_platform();
    const report::Severity severity = builds_here ? report::Severity::error : report::Severity::warning;
    add_repository_problems(severity);
    if (must_build && !builds_here && m_options.mode == SetupMode::into_bundle) {
      m_report.add(
          {cause::no_solution, report::Severity::error, builds.front().name,
           tr("It must be compiled on {target}, and this machine is {host}.", platform, os::host_platform()),
           Strings(), report::FixValues{{fix::platform, {platform}}}});
    } else if (!m_is_built) {
      m_report.merge(check_host(severity));
    }
  }

  // Returns whether to install.
  bool confirm() {
    check_builds();
    if (m_dialog->has_error(m_report)) {
      skip_installation(tr("nothing was installed or changed, since a build would fail"));
      return false;
    }
    m_has_shown_plan = true;
    const std::string& folder =
        m_options.mode == SetupMode::into_bundle ? m_options.bundle : m_inputs.project.folder;
    if (!m_dialog->confirm(with_outcome(plan_report()), folder)) {
      skip_installation(tr("the installation was declined"));
      m_report.success = tr("Nothing was changed.");
      return false;
    }
    return true;
  }

  // uv is pointed at a new bundle only after planning, so that a refusal leaves no folder behind.
  Result<void> prepare_uv() {
    if (m_options.mode != SetupMode::from_bundle) {
      m_uv = TRY(m_session.uv_for(m_inputs.indexes));
    }
    TRY(m_uv->use_settings_of(install::all_uv_tables(m_inputs.project, m_pyproject)));
    if (m_options.mode == SetupMode::into_bundle) {
      return begin_bundle(m_options.bundle, m_inputs.project.folder, *m_uv);
    }
    return {};
  }

  install::InstallRequest install_request() const {
    const Resolution& resolution = *m_resolution;
    const std::string marker =
        m_inputs.managed.is_for_target_alone() ? "" : " ; " + install::target_marker(resolution.stack);
    install::InstallRequest request{
        m_inputs.project,
        m_inputs.managed,
        resolution.stack,
        *resolution.problem,
        *m_uv,
        m_inputs.environment,
        m_pyproject,
        m_inputs.python_pin_for(resolution.stack),
        project::names_of(resolution.plan.packages),
        mapped(resolution.forced_versions,
               [&](const auto& entry) { return entry.first + "==" + entry.second + marker; }),
        m_inputs.shell_for(resolution.stack, *resolution.problem)};
    if (!m_options.bundle.empty()) {
      request.bundle_use = m_options.mode == SetupMode::into_bundle ? install::BundleUse::filling
                                                                    : install::BundleUse::installing;
      request.bundle = m_options.bundle;
    }
    return request;
  }

  Result<void> attempt_install() {
    m_needs_install = false;
    if (!confirm()) {
      return {};
    }
    // If another Python could replace the planned one, download it before anything is changed.
    if (!m_inputs.request.fixed_python && m_session.can_download_python() &&
        m_options.mode != SetupMode::from_bundle) {
      if (const auto obtained = install::obtain_python(m_resolution->stack.python, *m_uv); !obtained) {
        return plan_with_installed_python(obtained.error());
      }
    }
    // A folder that did not exist at the start is created and locked now.
    if (!m_lock) {
      TRY(os::make_folders(m_inputs.project.folder));
      m_lock = TRY(os::lock_folder(m_inputs.project.folder));
    }
    std::map<std::string, Strings> build_imports = m_resolution->hints.build_imports;
    const auto outcome = TRY(install::install_project(install_request(), build_imports, m_report));
    const bool has_new_imports = std::exchange(m_options.build_imports, build_imports) != build_imports;
    if (outcome == install::InstallOutcome::cannot_lock_in_place) {
      m_options.needs_separate_project = true;
      return plan_again(
          tr("pyproject.toml is as it was. The plan goes into {folder} instead.", plan::k_separate_folder));
    }
    if (outcome != install::InstallOutcome::build_lacks_import) {
      return finish(outcome);
    }
    if (!has_new_imports) {
      return fail("a build still lacks a module that it was given; see the lines above");
    }
    return plan_again(tr("That build imports a module that it does not declare, and will be given it."));
  }

  Result<void> plan_with_installed_python(const Error& download_error) {
    m_report = {};
    m_report.add({cause::index_unreachable, report::Severity::warning,
                  tr("Python {version}", m_resolution->plan.python),
                  tr("uv cannot download it, so the plan takes an installed Python if one will do."),
                  Strings{download_error.message}});
    m_session.avoid_python_downloads();
    return resolve();
  }

  // untranslated: shell commands
  std::string activation_command() const {
    const std::string folder = m_options.folder();
    if (m_resolution->plan.environment.empty()) {
      return "source " + shell_quote(join_path(folder, ".venv/bin/activate"));
    }
    return fmt::format("eval \"$(gpuready env{})\"", folder == "." ? "" : " --dir " + shell_quote(folder));
  }

  Result<void> finish(install::InstallOutcome outcome) {
    if (outcome == install::InstallOutcome::failed) {
      return {};
    }
    const std::string& folder = m_inputs.project.folder;
    const SavedPlan saved = SavedPlan::from(m_inputs, *m_resolution, m_pyproject);
    if (m_options.mode == SetupMode::into_bundle) {
      skip_installation(tr("--download installs nothing"));
      // untranslated: a command
      const std::string command = fmt::format("gpuready setup --offline --from {} --dir {}",
                                              shell_quote(m_options.bundle), shell_quote(folder));
      m_report.sections.push_back({tr("To install it on the machine without a network"), {}, {command}});
      m_report.success = tr("Downloaded; nothing is installed yet.");
      return finish_bundle(m_options.bundle, m_inputs, saved, *m_uv);
    }
    if (m_options.mode == SetupMode::online) {
      if (const auto next_inputs = m_session.read_for_install(m_options)) {
        cache_plan(saved, *next_inputs, m_catalog);
      }
    }
    if (outcome == install::InstallOutcome::locked_only) {
      skip_installation(tr("the target is {platform} and this machine is not, so nothing was installed",
                           m_inputs.request.target.platform));
      m_report.success =
          tr("The project and its lock are in {folder}. Run `gpuready setup` there on the target.", folder);
      return {};
    }
    m_report.success = tr("Installed and verified.");
    return verify_installation(m_inputs, *m_resolution, m_machine.probe, activation_command(), m_report);
  }

  SetupOptions m_options;
  const PlanningMachine m_machine;
  const catalog::Catalog& m_catalog;
  PlanningSession m_session;
  const SetupDialog* m_dialog = nullptr;  // null for `plan`
  os::Descriptor m_lock;

  SetupInputs m_inputs;
  std::optional<Resolution> m_resolution;
  std::string m_pyproject;  // the text to write
  bool m_is_built = false;  // nothing is left to compile
  bool m_has_shown_plan = false;
  bool m_needs_install = true;  // the plan is new, and has not been tried
  std::optional<install::Uv> m_uv;
  std::optional<os::TemporaryFolder> m_bundle_cache;
  report::Report m_report;  // everything but the plan itself
};

Result<report::Report> run_workflow(const SetupOptions& options, const MachineOptions& machine,
                                    const catalog::Catalog& catalog, const SetupDialog* dialog) {
  probe::ProbeRequest probe = machine.probe;
  probe.extent = probe::ProbeRequest::Extent::machine;
  if (options.mode == SetupMode::offline && machine.names_gpus) {
    probe.asks_driver = false;
  }
  TRY(ProjectSearch{options.named_folder, options.command_line}.require_trusted_start());
  auto snapshot = TRY(probe::take_snapshot(probe, catalog));
  const auto target = TRY(machine.choose_target(snapshot));
  const auto stacks = TRY(catalog::StackKnowledge::load(catalog));
  Workflow workflow(options, {probe, std::move(snapshot), target}, stacks, catalog);
  return dialog == nullptr ? workflow.plan() : workflow.set_up(*dialog);
}

}  // namespace

Result<report::Report> run_plan(const SetupOptions& options, const MachineOptions& machine,
                                const catalog::Catalog& catalog) {
  return run_workflow(options, machine, catalog, nullptr);
}

Result<report::Report> run_setup(const SetupOptions& options, const MachineOptions& machine,
                                 const SetupDialog& dialog, const catalog::Catalog& catalog) {
  return run_workflow(options, machine, catalog, &dialog);
}

}  // namespace gpuready::setup
