#include <unistd.h>

#include <array>

#include "catalog/cause_ids.h"
#include "cli/planning.h"
#include "os/host.h"
#include "os/process.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::cli {
namespace {

bool user_agrees(const std::string& folder) {
  os::write_all(STDERR_FILENO, fmt::format("Install into {}? [Y/n] ", printable(folder)));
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

  Result<int> run(const catalog::Catalog& catalog) override {
    if ((m_download && (m_from || m_offline)) || (m_offline && !m_from)) {
      return fail("use --download DIR on a machine with a network, and --offline --from DIR on one without");
    }
    if (m_download || m_from) {
      m_options.mode = m_download ? setup::SetupMode::into_bundle : setup::SetupMode::from_bundle;
      m_options.bundle = os::absolute_path(m_download ? *m_download : *m_from);
    }
    const setup::SetupDialog dialog{[&](const report::Report& preview, const std::string& folder) {
                                      return confirm(preview, folder, catalog);
                                    },
                                    [&](const report::Report& report) { return m_output.has_error(report); }};
    auto result = prepare(catalog).and_then([&](const setup::PlanningMachine& machine) {
      return setup::run_setup(m_options, machine, dialog, catalog);
    });
    if (os::interruption() != 0) {
      os::print_progress("Interrupted. Run the same command again to go on.");
      return 128 + os::interruption();
    }
    if (!result) {
      return fail(result.error());
    }
    report::Report report = std::move(result->plan);
    if (m_plan_was_shown && m_output.is_for_people() && os::is_terminal(STDOUT_FILENO) &&
        os::is_terminal(STDERR_FILENO)) {
      report.sections.clear();
    }
    report.success = result->outcome.success;
    report.merge(std::move(result->outcome));
    return m_output.print(std::move(report), catalog);
  }

private:
  bool confirm(report::Report preview, const std::string& folder, const catalog::Catalog& catalog) {
    const bool asks = !m_yes && os::is_terminal(STDIN_FILENO) && os::is_terminal(STDERR_FILENO);
    preview.sort_worst_first();
    catalog.explain(preview);
    std::erase_if(preview.findings,
                  [&](const report::Finding& finding) { return !asks && finding.id != cause::source_build; });
    os::write_all(STDERR_FILENO, "\n" + report::render_terminal(preview, style_of(STDERR_FILENO)) + "\n");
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

}  // namespace gpuready::cli
