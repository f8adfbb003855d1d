#include <unistd.h>

#include <array>

#include "cli/planning.h"
#include "setup/build_host.h"
#include "setup/bundle.h"
#include "setup/installation.h"
#include "setup/saved_plan.h"
#include "setup/syncing.h"
#include "setup/verification.h"
#include "system/file_writing.h"
#include "util/paths.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready {
namespace {

bool user_agrees(const std::string& folder) {
  write_all(STDERR_FILENO, compose("Install into {}? [Y/n] ", printable(folder)));
  std::array<char, 256> line{};
  if (read(STDIN_FILENO, line.data(), line.size() - 1) <= 0) {
    return false;
  }
  return has(Strings{"", "y", "yes"}, lower(trim(line.data())));
}

class SetupCommand final : public PlanningCommand {
public:
  std::string name() const override { return "setup"; }
  std::string help() const override {
    return "Install a Python, torch and packages that suit the machine into a folder, and verify them";
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags = PlanningCommand::flags();
    flags.push_back({"-y,--yes", "", "Do not ask before installing", &m_yes});
    flags.push_back({"--download", "DIR",
                     "For a machine without a network: fetch and build all that the project needs into DIR, "
                     "and do not install",
                     &m_download});
    flags.push_back({"--from", "DIR", "Install what --download put in DIR, without a network", &m_from});
    flags.push_back({"--offline", "", "Use no network; goes with --from", &m_offline});
    return flags;
  }

  Result<int> run(const Catalog& catalog) override {
    if ((m_download && (m_from || m_offline)) || (m_offline && !m_from)) {
      return fail("use --download DIR on a machine with a network, and --offline --from DIR on one without");
    }
    m_options.mode = m_download ? JobMode::into_bundle : m_from ? JobMode::from_bundle : JobMode::online;
    m_options.bundle = m_download ? m_download : m_from;
    // An existing project is held from before it is read, so that no other run's changes are lost.
    auto planning = lock_folder(m_options.folder).and_then([&](Descriptor lock) {
      m_lock = std::move(lock);
      return prepare(catalog);
    });
    const auto done = planning.and_then([&](Planning& ready) {
      return find_plan(ready, catalog).and_then([&] { return carry_out(ready, catalog); });
    });
    if (!done) {
      return fail(done.error());
    }
    if (interruption() != 0) {
      print_progress("Interrupted. Run the same command again to go on.");
      return 128 + interruption();
    }
    Report report = planning->report_with_plan(catalog);
    if (m_plan_was_shown && m_output.is_for_people() && is_terminal(STDOUT_FILENO) &&
        is_terminal(STDERR_FILENO)) {
      report.sections = planning->report.sections;
    }
    return m_output.print(std::move(report), catalog);
  }

private:
  Result<void> find_plan(Planning& planning, const Catalog& catalog) const {
    Job& job = planning.job;
    if (job.mode == JobMode::from_bundle) {
      defer_interruptions();
      return open_bundle(job, catalog, planning.report).and_then([&](std::optional<Resolution> resolution) {
        planning.resolution = std::move(resolution);
        return planning.resolution
                   ? Uv::at(bundled_uv(*job.bundle)).map([&](Uv uv) { planning.uv = std::move(uv); })
                   : Result<void>();
      });
    }
    auto recalled =
        job.mode == JobMode::online && !m_options.upgrade ? recall_plan(job, catalog) : std::nullopt;
    if (recalled && obtain_uv(planning)) {
      planning.resolution = recalled;
    }
    // The bundle's cache is used only after planning, so that a refusal leaves no folder behind.
    return (recalled ? Result<void>() : resolve(planning, catalog)).and_then([&] {
      if (auto& found = planning.resolution; found && !m_download && !found->stack.builds().empty()) {
        found->is_built = found->pyproject == job.project.text &&
                          environment_sync(job, found->stack, *planning.uv).is_synced();
      }
      return m_download ? begin_bundle(job) : Result<void>();
    });
  }

  static void judge_builds(Planning& planning, const Catalog& catalog) {
    const Job& job = planning.job;
    const Stack& stack = planning.resolution->stack;
    const bool builds = !stack.builds().empty() && !planning.resolution->is_built;
    const bool same_processor = job.request.target.platform == host_platform();
    for (Finding& finding : planning.report.findings) {
      // uv would fetch the source only after gigabytes of torch.
      finding.severity = builds && same_processor && finding.values.contains("repository") ? Severity::error
                                                                                           : finding.severity;
    }
    if (builds && !same_processor && job.mode == JobMode::into_bundle) {
      planning.report.add({"no-solution",
                           Severity::error,
                           stack.builds().front().name,
                           compose("It must be compiled on {}, and this machine is {}.",
                                   job.request.target.platform, host_platform()),
                           {},
                           {{"platform", {job.request.target.platform}}}});
    } else if (!planning.resolution->is_built) {
      judge_build_host(job, stack, planning.machine, planning.probe.files,
                       builds && same_processor ? Severity::error : Severity::warning, catalog,
                       planning.report);
    }
  }

  bool confirm(const Planning& planning, const Catalog& catalog) {
    const bool asks = !m_yes && is_terminal(STDIN_FILENO) && is_terminal(STDERR_FILENO);
    Report preview = planning.report_with_plan(catalog);
    preview.sort_worst_first();
    catalog.explain(preview);
    std::erase_if(preview.findings,
                  [&](const Finding& finding) { return !asks && finding.id != "source-build"; });
    write_all(STDERR_FILENO, "\n" + render_terminal(preview, style_of(STDERR_FILENO)) + "\n");
    m_plan_was_shown = true;
    return !asks || user_agrees(m_download.value_or(planning.job.folder));
  }

  // A folder that did not exist could not be held while the plan was made.
  Result<void> hold_new_folder(const Job& job) {
    return make_folders(job.folder)
        .and_then([&] { return lock_folder(job.folder); })
        .and_then([&](Descriptor lock) -> Result<void> {
          if (exists(job.folder + "/pyproject.toml")) {
            return fail("another program has made a project in {} meanwhile; run this command again",
                        job.folder);
          }
          m_lock = std::move(lock);
          return {};
        });
  }

  Result<void> carry_out(Planning& planning, const Catalog& catalog) {
    Job& job = planning.job;
    Report& report = planning.report;
    if (!planning.resolution || interruption() != 0) {
      return {};
    }
    judge_builds(planning, catalog);
    if (m_output.has_error(report)) {
      report.skip({"install-failed", "import-failed"},
                  "nothing was installed or changed, since a build would fail");
      return {};
    }
    if (!confirm(planning, catalog)) {
      report.skip({"install-failed", "import-failed"}, "the installation was declined");
      report.success = "Nothing was changed.";
      return {};
    }
    const bool has_choice = !job.request.fixed_python && !job.request.avoids_python_download && !m_from;
    if (const auto python =
            has_choice ? obtain_python(job, planning.resolution->stack, *planning.uv) : Result<void>();
        !python) {
      report = {};
      report.add({"index-unreachable",
                  Severity::warning,
                  "Python " + planning.resolution->plan.python,
                  "uv cannot download it, so the plan takes an installed Python if one will do.",
                  {python.error().message}});
      job.request.avoids_python_download = true;
      job.request.found.clear();
      job.request.ruled_out.clear();
      planning.resolution.reset();
      return resolve(planning, catalog).and_then([&] { return carry_out(planning, catalog); });
    }
    return (m_lock ? Result<void>() : hold_new_folder(job))
        .and_then([&] { return install_project(job, *planning.resolution, *planning.uv, catalog, report); })
        .and_then([&](Installation outcome) { return conclude(planning, outcome, catalog); });
  }

  Result<void> conclude(Planning& planning, Installation outcome, const Catalog& catalog) const {
    const Job& job = planning.job;
    Report& report = planning.report;
    if (outcome == Installation::downloaded) {
      report.skip({"install-failed", "import-failed"}, "--download installs nothing");
      report.sections.push_back({"To install it on the machine without a network",
                                 {},
                                 {compose("gpuready setup --offline --from {} --dir {}",
                                          shell_quote(*job.bundle), shell_quote(job.folder))}});
      report.success = "Downloaded; nothing is installed yet.";
    } else if (outcome == Installation::locked_only) {
      report.skip({"install-failed", "import-failed"},
                  compose("the target is {} and this machine is not, so nothing was installed",
                          job.request.target.platform));
      report.success = compose(
          "The project and its lock are in {}. Run `gpuready setup` there on the target.", job.folder);
    }
    if (const auto next = outcome == Installation::failed || m_options.bundle
                              ? fail("no plan to keep")
                              : prepare_job_on(planning.machine, planning.probe, catalog)) {
      remember_plan(SavedPlan::of(job, *planning.resolution), *next, catalog);
    }
    if (outcome != Installation::installed) {
      return {};
    }
    report.success = "Installed and verified.";
    const std::string place = m_options.folder == "." ? "" : " --dir " + shell_quote(m_options.folder);
    const std::string how_to_use =
        planning.resolution->plan.environment.empty()
            ? "source " + shell_quote(join_path(m_options.folder, ".venv/bin/activate"))
            : compose("eval \"$(gpuready env{})\"", place);
    return verify_installation(job, *planning.resolution, planning.probe, how_to_use, catalog, report);
  }

  bool m_yes = false;
  bool m_offline = false;
  std::optional<std::string> m_download;
  std::optional<std::string> m_from;
  Descriptor m_lock;
  bool m_plan_was_shown = false;
};

}  // namespace

SubcommandPointer make_setup_command() {
  return std::make_unique<SetupCommand>();
}

}  // namespace gpuready
