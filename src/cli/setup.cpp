#include <unistd.h>

#include <array>

#include "cli/planning.h"
#include "system/host.h"
#include "system/process.h"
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
    if (m_download || m_from) {
      m_options.mode = m_download ? SetupMode::into_bundle : SetupMode::from_bundle;
      m_options.bundle = absolute_path(m_download ? *m_download : *m_from);
    }
    const SetupDialog dialog{
        [&](const Report& preview, const std::string& folder) { return confirm(preview, folder, catalog); },
        [&](const Report& report) { return m_output.has_error(report); }};
    auto result = prepare(catalog).and_then(
        [&](const PlanningMachine& machine) { return run_setup(m_options, machine, dialog, catalog); });
    if (interruption() != 0) {
      print_progress("Interrupted. Run the same command again to go on.");
      return 128 + interruption();
    }
    if (!result) {
      return fail(result.error());
    }
    Report report = std::move(result->plan);
    if (m_plan_was_shown && m_output.is_for_people() && is_terminal(STDOUT_FILENO) &&
        is_terminal(STDERR_FILENO)) {
      report.sections.clear();
    }
    report.success = result->outcome.success;
    report.merge(std::move(result->outcome));
    return m_output.print(std::move(report), catalog);
  }

private:
  bool confirm(Report preview, const std::string& folder, const Catalog& catalog) {
    const bool asks = !m_yes && is_terminal(STDIN_FILENO) && is_terminal(STDERR_FILENO);
    preview.sort_worst_first();
    catalog.explain(preview);
    std::erase_if(preview.findings,
                  [&](const Finding& finding) { return !asks && finding.id != "source-build"; });
    write_all(STDERR_FILENO, "\n" + render_terminal(preview, style_of(STDERR_FILENO)) + "\n");
    m_plan_was_shown = true;
    return !asks || user_agrees(folder);
  }

  bool m_yes = false;
  bool m_offline = false;
  std::optional<std::string> m_download;
  std::optional<std::string> m_from;
  bool m_plan_was_shown = false;
};

}  // namespace

SubcommandPointer make_setup_command() {
  return std::make_unique<SetupCommand>();
}

}  // namespace gpuready
