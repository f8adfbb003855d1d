#include "monitor/run.h"

#include "cli/output.h"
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
    return monitor::run_job({job, m_page, m_output.ignored_ids(), m_output.is_for_people(), print}, catalog);
  }

private:
  Strings m_command;
  Strings m_trailing;
  bool m_strict = false;
  bool m_no_check = false;
  std::optional<std::string> m_folder;
  std::optional<std::string> m_python;
  std::optional<std::string> m_page;
  Output m_output;
};

}  // namespace

SubcommandPointer make_run_command() {
  return std::make_unique<RunCommand>();
}

}  // namespace gpuready::cli
