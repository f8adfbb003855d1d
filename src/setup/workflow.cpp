#include "setup/workflow.h"

#include "catalog/cause_ids.h"
#include "install/installation.h"
#include "install/uv_tables.h"
#include "setup/build_host.h"
#include "setup/bundle.h"
#include "setup/planner.h"
#include "setup/saved_plan.h"
#include "setup/verification.h"
#include "util/line_diff.h"
#include "util/message.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::setup {
namespace {

class Workflow {
public:
  Workflow(SetupOptions options, const PlanningMachine& machine,
           std::shared_ptr<const catalog::StackKnowledge> stacks, const catalog::Catalog& catalog)
      : m_options(std::move(options)),
        m_machine(machine),
        m_catalog(catalog),
        m_planner(machine, std::move(stacks), catalog) {}

  Result<report::Report> plan() {
    return read().and_then([&] { return resolve(); }).map([&] {
      if (m_resolution && m_options.mode == SetupMode::offline) {
        m_report.skip(
            {cause::index_unreachable, cause::no_solution},
            "--offline plans from the built-in data alone: no wheel was confirmed, no index was asked, and "
            "dependencies were not resolved");
      }
      if (const auto& file = m_inputs.project.unread_file) {
        m_report.skip(
            {cause::no_solution},
            fmt::format("{} computes dependencies, and --offline runs no code of the project", *file));
      }
      const std::size_t warnings = m_report.count(report::Severity::warning);
      if (m_resolution) {
        judge_host(report::Severity::warning);
      }
      report::Report report = plan_report();
      report.success = fmt::format(
          "Nothing was changed. {}`gpuready setup` with the same arguments carries this plan out.",
          m_report.count(report::Severity::warning) > warnings
              ? "Once this machine has what compiling needs, "
              : "");
      report.merge(m_report);
      return report;
    });
  }

  Result<SetupResult> set_up(const SetupDialog& dialog) {
    m_installs = true;
    // An existing project is held from before it is read, so that no other run's changes are lost.
    return os::lock_folder(m_options.folder)
        .and_then([&](os::Descriptor lock) {
          m_lock = std::move(lock);
          install::recover_project_files(os::absolute_path(m_options.folder));
          return read();
        })
        .and_then([&] { return find_plan(); })
        .and_then([&] { return carry_out(dialog); })
        .map([&] {
          return SetupResult{plan_report(), m_report};
        });
  }

private:
  Result<void> read() {
    return m_planner.read(m_options, m_installs).map([&](SetupInputs inputs) {
      m_inputs = std::move(inputs);
    });
  }

  Result<void> resolve() {
    return m_planner.plan(m_options, m_inputs).and_then([&](PlanAttempt attempt) {
      m_inputs = std::move(attempt.inputs);
      m_resolution = std::move(attempt.outcome.resolution);
      m_report.merge(std::move(attempt.outcome.report));
      return m_resolution ? write_texts() : Result<void>();
    });
  }

  Result<void> write_texts() {
    const auto texts =
        project_texts(m_inputs, m_resolution->stack, *m_resolution->problem, m_resolution->aids);
    if (!texts && m_inputs.project.is_uv_project) {
      return use_separate_project(texts.error().message);
    }
    return texts.map([&](const ProjectTexts& written) { m_texts = written; });
  }

  Result<void> plan_again(const std::string& reason) {
    os::print_progress(reason);
    m_report = {};
    return read().and_then([&] { return resolve(); });
  }

  Result<void> use_separate_project(const std::string& reason) {
    m_options.is_separate = true;
    return plan_again(fmt::format("{}. The plan goes into {} instead.", reason, plan::k_separate_folder));
  }

  report::Report plan_report() const {
    report::Report report;
    if (!m_resolution) {
      return report;
    }
    const project::Project& project = m_inputs.project;
    plan::report_plan(m_resolution->plan, m_resolution->stack, *m_resolution->problem,
                      m_resolution->held_back, report);
    if (m_is_built) {
      std::erase_if(report.findings,
                    [](const report::Finding& finding) { return finding.id == cause::source_build; });
    }
    std::vector<report::Row>& rows = report.sections.back().rows;
    if (!project.files_read.empty()) {
      rows.insert(rows.begin(), {"Project", format_list(project.files_read)});
    }
    for (const std::string& line : m_resolution->plan.left_out) {
      rows.push_back({"Left out", line});
    }
    if (!project.is_uv_project) {
      rows.push_back({"Saved in", fmt::format("{}/, so that the project's own files stay as they are",
                                              plan::k_separate_folder)});
    } else if (const auto& old = m_inputs.managed.text; old && *old != m_texts.pyproject) {
      report.sections.push_back(
          {"Changes to pyproject.toml", {}, mapped(line_diff(*old, m_texts.pyproject), without_credentials)});
    }
    return report;
  }

  void judge_host(report::Severity severity) {
    judge_build_host(m_inputs, m_resolution->stack, *m_resolution->problem, m_machine.snapshot,
                     m_machine.probe.files, severity, m_report);
  }

  Result<void> take_from_bundle() {
    os::defer_interruptions();
    const auto saved = read_bundle_plan(m_options.bundle);
    m_options.is_separate = saved && saved->is_separate;
    return saved
        .and_then([&](const SavedPlan& /*found*/) { return m_options.is_separate ? read() : Result<void>(); })
        .and_then([&] { return open_bundle(m_options.bundle, *saved, m_inputs, m_catalog, m_report); })
        .and_then([&](std::optional<Resolution> resolution) -> Result<void> {
          m_resolution = std::move(resolution);
          m_texts = {saved->pyproject,
                     m_inputs.project.is_uv_project && !m_inputs.users_python_pin ? saved->plan.python : ""};
          m_is_built = true;
          if (!m_resolution) {
            return {};
          }
          return uv_of_bundle(m_options.bundle, *saved, m_inputs.indexes, m_catalog, m_bundle_cache)
              .map([&](install::Uv uv) { m_uv = std::move(uv); });
        });
  }

  Result<void> find_plan() {
    if (m_options.mode == SetupMode::from_bundle) {
      return take_from_bundle();
    }
    const bool may_recall = m_options.mode == SetupMode::online && !m_options.upgrade && !m_options.newest;
    if (const auto saved = may_recall ? recall_plan(m_inputs, m_catalog) : std::nullopt) {
      if (auto restored = saved->restore(m_inputs, m_catalog);
          restored && m_planner.uv_for(m_inputs.indexes)) {
        m_resolution = std::move(*restored);
        m_texts = {saved->pyproject, ""};
        if (m_inputs.project.is_uv_project && !m_inputs.users_python_pin) {
          m_texts.python_pin = saved->plan.python;
        }
      }
    }
    return m_resolution ? Result<void>() : resolve();
  }

  // The bundle's cache is used only after planning, so that a refusal leaves no folder behind.
  Result<void> prepare_uv() {
    if (m_options.mode != SetupMode::from_bundle) {
      auto uv = m_planner.uv_for(m_inputs.indexes);
      if (!uv) {
        return fail(uv.error());
      }
      m_uv = std::move(*uv);
    }
    const formats::Json tables = install::all_uv_tables(m_inputs.project, m_texts.pyproject);
    return m_uv->use_settings_of(tables).and_then([&] {
      return m_options.mode == SetupMode::into_bundle
                 ? begin_bundle(m_options.bundle, m_inputs.project.folder, *m_uv)
                 : Result<void>();
    });
  }

  install::InstallOrder order() const {
    const Resolution& resolution = *m_resolution;
    const std::string marker =
        m_inputs.managed.is_for_target_alone() ? "" : " ; " + install::target_marker(resolution.stack);
    install::InstallOrder order{
        m_inputs.project,
        m_inputs.managed,
        resolution.stack,
        *resolution.problem,
        *m_uv,
        m_inputs.environment,
        m_texts.pyproject,
        m_texts.python_pin,
        mapped(resolution.plan.packages, [](const plan::PlannedPackage& package) { return package.name; }),
        mapped(resolution.decided_versions,
               [&](const auto& entry) { return entry.first + "==" + entry.second + marker; }),
        m_inputs.shell_for(resolution.stack, *resolution.problem)};
    if (!m_options.bundle.empty()) {
      order.bundle_use = m_options.mode == SetupMode::into_bundle ? install::BundleUse::filling
                                                                  : install::BundleUse::installing;
      order.bundle = m_options.bundle;
    }
    return order;
  }

  void judge_builds() {
    const plan::Stack& stack = m_resolution->stack;
    if (m_options.mode == SetupMode::online && !stack.builds().empty()) {
      m_is_built = m_texts.pyproject == m_inputs.managed.text && order().environment_sync().is_synced();
    }
    const bool builds = !stack.builds().empty() && !m_is_built;
    const std::string& platform = m_inputs.request.target.platform;
    const bool builds_here = builds && platform == os::host_platform();
    for (report::Finding& finding : m_report.findings) {
      // The installer would fetch the source only after gigabytes of torch.
      if (builds_here && finding.values.contains(fix::repository)) {
        finding.severity = report::Severity::error;
      }
    }
    if (builds && !builds_here && m_options.mode == SetupMode::into_bundle) {
      m_report.add(
          {cause::no_solution,
           report::Severity::error,
           stack.builds().front().name,
           fmt::format("It must be compiled on {}, and this machine is {}.", platform, os::host_platform()),
           {},
           {{fix::platform, {platform}}}});
    } else if (!m_is_built) {
      judge_host(builds_here ? report::Severity::error : report::Severity::warning);
    }
  }

  // Returns whether to go on.
  bool approve(const SetupDialog& dialog) {
    judge_builds();
    if (dialog.has_error(m_report)) {
      m_report.skip({cause::install_failed, cause::import_failed},
                    "nothing was installed or changed, since a build would fail");
      return false;
    }
    report::Report preview = plan_report();
    preview.merge(m_report);
    if (!dialog.confirm(
            preview, m_options.mode == SetupMode::into_bundle ? m_options.bundle : m_inputs.project.folder)) {
      m_report.skip({cause::install_failed, cause::import_failed}, "the installation was declined");
      m_report.success = "Nothing was changed.";
      return false;
    }
    return true;
  }

  // A folder that did not exist could not be held while the plan was made.
  Result<void> hold_folder() {
    const std::string& folder = m_inputs.project.folder;
    if (m_lock) {
      return {};
    }
    return os::make_folders(folder)
        .and_then([&] { return os::lock_folder(folder); })
        .map([&](os::Descriptor lock) { m_lock = std::move(lock); });
  }

  // Returns whether the plan stands. If not, the report says why, and another has been looked for.
  Result<bool> obtain_planned_python() {
    const bool has_choice = !m_inputs.request.fixed_python && m_planner.can_download() &&
                            m_options.mode != SetupMode::from_bundle;
    const auto obtained =
        has_choice ? install::obtain_python(m_resolution->stack.python, *m_uv) : Result<void>();
    if (obtained) {
      return true;
    }
    m_report = {};
    m_report.add({cause::index_unreachable,
                  report::Severity::warning,
                  "Python " + m_resolution->plan.python,
                  "uv cannot download it, so the plan takes an installed Python if one will do.",
                  {obtained.error().message}});
    m_planner.avoid_python_downloads();
    return resolve().map([] { return false; });
  }

  // Another round follows when the Python cannot be downloaded, the project cannot be locked in place, or a
  // build lacks a module.
  Result<void> carry_out(const SetupDialog& dialog) {
    while (m_resolution && os::interruption() == 0) {
      if (auto ready = prepare_uv(); !ready || !approve(dialog)) {
        return ready;
      }
      const auto has_python = obtain_planned_python();
      if (has_python && !*has_python) {
        continue;
      }
      std::map<std::string, Strings> build_imports = m_resolution->aids.build_imports;
      const auto outcome = has_python.and_then([&](bool /*stands*/) { return hold_folder(); }).and_then([&] {
        return install::install_project(order(), build_imports, m_report);
      });
      if (outcome != install::Installation::cannot_lock_in_place &&
          outcome != install::Installation::build_lacks_import) {
        return outcome.and_then([&](install::Installation done) { return conclude(done); });
      }
      const bool goes_separate = outcome == install::Installation::cannot_lock_in_place;
      if (!goes_separate && build_imports == m_options.build_imports) {
        return fail("a build still lacks a module that it was given; see the lines above");
      }
      m_options.build_imports = build_imports;
      auto planned =
          goes_separate
              ? use_separate_project("pyproject.toml is as it was")
              : plan_again("That build imports a module that it does not declare, and will be given it.");
      if (!planned) {
        return planned;
      }
    }
    return {};
  }

  Result<void> conclude(install::Installation outcome) {
    const std::string& folder = m_inputs.project.folder;
    if (outcome == install::Installation::failed) {
      return {};
    }
    const SavedPlan saved = SavedPlan::of(m_inputs, *m_resolution, m_texts.pyproject);
    if (m_options.mode == SetupMode::into_bundle) {
      m_report.skip({cause::install_failed, cause::import_failed}, "--download installs nothing");
      m_report.sections.push_back({"To install it on the machine without a network",
                                   {},
                                   {fmt::format("gpuready setup --offline --from {} --dir {}",
                                                shell_quote(m_options.bundle), shell_quote(folder))}});
      m_report.success = "Downloaded; nothing is installed yet.";
      return finish_bundle(m_options.bundle, m_inputs, saved, *m_uv);
    }
    if (m_options.mode == SetupMode::online) {
      m_planner.read(m_options, true).map([&](const SetupInputs& next) {
        remember_plan(saved, next, m_catalog);
      });
    }
    if (outcome == install::Installation::locked_only) {
      m_report.skip({cause::install_failed, cause::import_failed},
                    fmt::format("the target is {} and this machine is not, so nothing was installed",
                                m_inputs.request.target.platform));
      m_report.success = fmt::format(
          "The project and its lock are in {}. Run `gpuready setup` there on the target.", folder);
      return {};
    }
    m_report.success = "Installed and verified.";
    const std::string place = m_options.folder == "." ? "" : " --dir " + shell_quote(m_options.folder);
    const std::string how_to_use =
        m_resolution->plan.environment.empty()
            ? "source " + shell_quote(join_path(m_options.folder, ".venv/bin/activate"))
            : fmt::format("eval \"$(gpuready env{})\"", place);
    return verify_installation(m_inputs, *m_resolution, m_machine.probe, how_to_use, m_report);
  }

  SetupOptions m_options;
  const PlanningMachine& m_machine;
  const catalog::Catalog& m_catalog;
  Planner m_planner;
  bool m_installs = false;
  os::Descriptor m_lock;

  SetupInputs m_inputs;
  std::optional<Resolution> m_resolution;
  ProjectTexts m_texts;
  bool m_is_built = false;  // nothing is left to compile
  std::optional<install::Uv> m_uv;
  std::optional<os::TemporaryFolder> m_bundle_cache;
  report::Report m_report;  // all but the plan itself
};

Result<std::shared_ptr<const catalog::StackKnowledge>> load_stacks(const catalog::Catalog& catalog) {
  return catalog::StackKnowledge::load(catalog).map([](catalog::StackKnowledge stacks) {
    return std::make_shared<const catalog::StackKnowledge>(std::move(stacks));
  });
}

}  // namespace

Result<report::Report> run_plan(const SetupOptions& options, const PlanningMachine& machine,
                                const catalog::Catalog& catalog) {
  return load_stacks(catalog).and_then(
      [&](const auto& stacks) { return Workflow(options, machine, stacks, catalog).plan(); });
}

Result<SetupResult> run_setup(const SetupOptions& options, const PlanningMachine& machine,
                              const SetupDialog& dialog, const catalog::Catalog& catalog) {
  return load_stacks(catalog).and_then(
      [&](const auto& stacks) { return Workflow(options, machine, stacks, catalog).set_up(dialog); });
}

}  // namespace gpuready::setup
