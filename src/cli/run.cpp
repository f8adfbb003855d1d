#include "monitor/run.h"

#include "cli/flag_values.h"
#include "cli/output.h"
#include "monitor/live/deadline.h"
#include "setup/saved_environment.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

class RunCommand final : public Subcommand {
public:
  std::string name() const override { return "run"; }
  std::string help() const override {
    return tr("Run your job with a check before it, the GPUs watched during it, and a failure explained");
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        {"command", "COMMAND", tr("The job, after --"), &m_command},
        {"--strict", "", tr("Start the job only if the check finishes and finds no error"), &m_strict},
        {"--no-check", "", tr("Start the job without checking first"), &m_no_check},
        {"--dir", "DIR", tr("The project whose settings the job gets, which may be another user's"),
         &m_folder},
        {"--python", "PATH", tr("The environment to check (default: the command's own, else as for check)"),
         &m_python},
        {"--report", "FILE.html", tr("Also write one page with the findings and plots over time"), &m_page}};
    append(flags, live_flags());
    append(flags, m_output.flags());
    return flags;
  }

  Strings* trailing_command() override { return &m_trailing; }
  bool must_run() const override { return !m_strict; }

  Result<int> run(const catalog::Catalog& catalog) override {
    append(m_command, m_trailing);
    if (m_command.empty()) {
      return fail("name the command to run: gpuready run -- COMMAND...");
    }
    if (m_strict && m_no_check) {
      return fail("--strict and --no-check cannot be used together");
    }
    TRY(m_output.validate(catalog));
    const monitor::LiveOptions live = TRY(live_options());
    const auto saved = setup::saved_variables(project_search(*this, m_folder));
    if (!saved) {
      return fail("not starting the job without its project's settings: {reason}", saved.error().message);
    }
    monitor::JobRequest job{.command = m_command, .variables = *saved, .python = m_python};
    if (m_strict) {
      job.check = monitor::CheckMode::strict;
    } else if (m_no_check) {
      job.check = monitor::CheckMode::none;
    }
    const auto print = [&](report::Report report) {
      std::ignore = m_output.print(std::move(report), catalog);
    };
    return monitor::run_job({job, m_page, m_output.ignored_ids(), m_output.is_for_people(), print, live},
                            catalog);
  }

private:
  static Strings signal_names() {
    return mapped(monitor::warning_signals(), [](const auto& entry) { return entry.first; });
  }

  std::vector<Flag> live_flags() {
    return in_group(
        tr("While the job runs"),
        {{"--hang-after", "TIME", tr("How long the job must stand still to count as hung (default 45s)"),
          &m_hang_after},
         {"--on-hang", "ACTION", tr("report (the default), or stop, which also ends the job"), &m_on_hang,
          suggest_words("report,stop")},
         {"--restarts", "N", tr("Start the job again, up to N times, after a fault that may pass"),
          &m_restarts},
         {"--warn-before", "TIME",
          tr("Signal the ranks so long before the job's time is up, so that they can save"), &m_warn_before},
         {"--warn-signal", "SIGNAL", tr("The signal for that (default USR1)"), &m_warn_signal,
          suggest_words(join(signal_names(), ","))}});
  }

  Result<monitor::LiveOptions> live_options() const {
    FlagValues values;
    monitor::LiveOptions live;
    live.hang_after = values.duration("--hang-after", m_hang_after).value_or(live.hang_after);
    live.on_hang = values.choice<monitor::OnHang>("--on-hang", m_on_hang).value_or(live.on_hang);
    if (m_restarts != "0") {
      live.restarts = static_cast<int>(values.whole("--restarts", m_restarts, 1000).value_or(0));
    }
    live.warn_before = values.duration("--warn-before", m_warn_before);
    if (m_warn_signal) {
      const auto* named = first(monitor::warning_signals(), [&](const auto& entry) {
        const std::string name = lower(entry.first);
        return has(Strings{name, "sig" + name, std::to_string(entry.second)}, lower(*m_warn_signal));
      });
      values.require(named != nullptr, tr("--warn-signal {text}: expected {names}", *m_warn_signal,
                                          format_choices(signal_names())));
      values.require(m_warn_before.has_value(), tr("--warn-signal needs --warn-before"));
      live.warn_signal = named != nullptr ? named->second : live.warn_signal;
    }
    return values.result().map([&] { return live; });
  }

  Strings m_command;
  Strings m_trailing;
  bool m_strict = false;
  bool m_no_check = false;
  std::optional<std::string> m_folder;
  std::optional<std::string> m_python;
  std::optional<std::string> m_page;
  FlagValues::Text m_hang_after, m_on_hang, m_restarts, m_warn_before, m_warn_signal;
  Output m_output;
};

}  // namespace

SubcommandPointer make_run_command() {
  return std::make_unique<RunCommand>();
}

}  // namespace gpuready::cli
