#include <unistd.h>

#include "catalog/cause_ids.h"
#include "cli/dialog.h"
#include "cli/planning.h"
#include "os/process.h"
#include "os/terminal.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::cli {
namespace {

class SetupCommand final : public PlanningCommand {
public:
  std::string name() const override { return "setup"; }
  std::string help() const override {
    return tr("Install a Python, torch and packages that suit the machine into a folder, and verify them");
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags = PlanningCommand::flags();
    flags.push_back({"-y,--yes", "", tr("Do not ask before installing"), &m_yes});
    flags.push_back(
        {"--download", "DIR",
         tr("For a machine without a network: fetch and build all that the project needs into DIR, "
            "and do not install"),
         &m_download});
    flags.push_back({"--from", "DIR", tr("Install what --download put in DIR, without a network"), &m_from});
    flags.push_back({"--offline", "", tr("Use no network; goes with --from"), &m_offline});
    return flags;
  }

  Result<int> run(const catalog::Catalog& catalog) override {
    if ((m_download && (m_from || m_offline)) || (m_offline && !m_from)) {
      return fail("use --download DIR on a machine with a network, and --offline --from DIR on one without");
    }
    if (m_download || m_from) {
      m_options.mode = m_download ? setup::SetupMode::into_bundle : setup::SetupMode::from_bundle;
      m_options.bundle = os::absolute_path(m_download ? *m_download : *m_from);
    }
    const setup::SetupDialog dialog{
        [&](const auto& preview, const auto& folder) { return confirm(preview, folder, catalog); },
        [&](const report::Report& report) { return m_output.has_error(report); },
        m_output.is_for_people() && os::is_terminal(STDOUT_FILENO) && os::is_terminal(STDERR_FILENO)};
    const setup::MachineOptions machine = TRY(prepare(catalog));
    auto report = setup::run_setup(m_options, machine, dialog, catalog);
    if (os::interruption() != 0) {
      os::print_to_stderr(tr("Interrupted. Run the same command again to go on."));
      return 128 + os::interruption();
    }
    return report.and_then([&](report::Report& found) { return m_output.print(std::move(found), catalog); });
  }

private:
  bool confirm(report::Report preview, const std::string& folder, const catalog::Catalog& catalog) const {
    const bool asks = !m_yes && can_ask();
    // If nobody is asked, the findings wait for the final report, except for the notice of a long build.
    std::erase_if(preview.findings,
                  [&](const report::Finding& finding) { return !asks && finding.id != cause::source_build; });
    show_preview(std::move(preview), catalog);
    return !asks || user_agrees(tr("Install into {folder}? [Y/n]", printable(folder)));
  }

  bool m_yes = false;
  bool m_offline = false;
  std::optional<std::string> m_download;
  std::optional<std::string> m_from;
};

}  // namespace

SubcommandPointer make_setup_command() {
  return std::make_unique<SetupCommand>();
}

}  // namespace gpuready::cli
