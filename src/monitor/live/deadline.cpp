#include "monitor/live/deadline.h"

#include "catalog/cause_ids.h"
#include "monitor/live/descriptions.h"
#include "os/process.h"
#include "report/charts.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

// A trainer may set its handler as late as its first step.
constexpr double k_training_before_check = 20;
constexpr double k_latest_check = 600;

double unix_seconds() {
  return os::Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::optional<double> moment_in(const std::optional<std::string>& text) {
  const auto number = parse_integer(trim(text.value_or("")));
  return number > 0 ? std::optional<double>(*number) : std::nullopt;
}

// Slurm sets its variable from 23.02 on. The scheduler comes first, since a job may be submitted with another
// time than its script has.
std::optional<double> find_deadline() {
  if (const auto end = moment_in(os::variable("SLURM_JOB_END_TIME"))) {
    return end;
  }
  if (const auto job = os::variable("SLURM_JOB_ID"); job && parse_integer(*job)) {
    const auto answer = os::run_command({{"squeue", "--noheader", "--jobs", *job, "--format", "%e"},
                                         {{"SLURM_TIME_FORMAT", "%s"}},
                                         os::Seconds(10)});
    if (const auto end = answer && answer->succeeded() ? moment_in(answer->output) : std::nullopt) {
      return end;
    }
  }
  return moment_in(os::variable("GPUREADY_DEADLINE"));
}

std::string no_deadline() {
  return tr(
      "--warn-before does nothing, because the job's end is not known; set GPUREADY_DEADLINE to it, in "
      "seconds since "
      "1970");
}

std::vector<RankRole> signal_targets(const RankSampler& sampler, int root, const LiveKnowledge& knowledge) {
  const auto is_launcher = [&](const auto& process) {
    return knowledge.is_launcher(arguments_of(process.pid));
  };
  if (!sampler.ranks().empty()) {
    return filtered(sampler.ranks(),
                    [&](const RankRole& rank) { return rank.is_launched || !is_launcher(rank); });
  }
  // A job with neither ranks nor a launcher is the command itself.
  const std::vector<ProcessStatus> processes = sampler.descendants();
  const ProcessStatus* command = first(processes, [&](const ProcessStatus& process) {
    return process.parent == root && !has_python_program(process.pid);
  });
  return command == nullptr || any(processes, is_launcher) ? std::vector<RankRole>()
                                                           : std::vector<RankRole>{{command->pid}};
}

}  // namespace

const std::map<std::string, int>& warning_signals() {
  static const std::map<std::string, int> signals{{"ALRM", SIGALRM}, {"HUP", SIGHUP},   {"INT", SIGINT},
                                                  {"QUIT", SIGQUIT}, {"TERM", SIGTERM}, {"URG", SIGURG},
                                                  {"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"XCPU", SIGXCPU}};
  return signals;
}

DeadlineWarner::DeadlineWarner(const LiveOptions& options, const LiveKnowledge& knowledge)
    : m_knowledge(knowledge),
      m_signal(options.warn_signal),
      m_deadline(find_deadline()),
      m_due(m_deadline.value_or(0) - options.warn_before.value_or(0)),
      m_start(unix_seconds()) {}

std::string DeadlineWarner::signal_name() const {
  return "SIG" + first(warning_signals(), [&](const auto& entry) { return entry.second == m_signal; })->first;
}

bool DeadlineWarner::is_due() const {
  return m_deadline && unix_seconds() >= m_due;
}

std::optional<report::Report> DeadlineWarner::update(const RankSampler& sampler, int root,
                                                     const History& history) {
  if (!m_deadline) {
    return std::exchange(m_has_told_unknown, true)
               ? std::nullopt
               : std::optional(report::Report{.success = "gpuready: " + no_deadline()});
  }
  const double now = unix_seconds();
  const std::string left = report::duration_text(std::max(*m_deadline - now, 0.0));
  const std::vector<RankRole> targets = signal_targets(sampler, root, m_knowledge);
  const auto catching =
      filtered(targets, [&](const RankRole& rank) { return catches_signal(rank.pid, m_signal); });
  std::vector<int> signalled;
  for (const RankRole& rank : catching) {
    if (is_due() && m_signalled.insert(rank.pid).second && kill(rank.pid, m_signal) == 0) {
      signalled.push_back(rank.rank);
    }
  }
  if (!catching.empty()) {
    m_unhandled.reset();
  }
  if (!signalled.empty()) {
    return report::Report{
        .success = tr_plural("gpuready: the job's time is up in {duration}; sent {signal} to rank {ranks}.",
                             "gpuready: the job's time is up in {duration}; sent {signal} to ranks {ranks}.",
                             signalled.size(), left, signal_name(), numbers_text(signalled))};
  }
  const bool has_had_time =
      history.training_seconds() >= k_training_before_check ||
      (!history.is_importing() && now - m_start >= std::clamp((m_due - m_start) / 2, 2.0, k_latest_check));
  if ((targets.empty() && !is_due()) || !catching.empty() || !m_signalled.empty() || m_unhandled ||
      !has_had_time) {
    return std::nullopt;
  }
  m_unhandled = report::Finding{
      cause::warning_signal_unhandled, report::Severity::warning, tr("this job"),
      tr("With {duration} left, no rank catches {signal}. Unless one does in time, no signal is sent.", left,
         signal_name())};
  return report::Report{.findings = {*m_unhandled}};
}

void DeadlineWarner::add_outcome(report::Report& report) const {
  if (!m_deadline) {
    report.skip({cause::warning_signal_unhandled}, no_deadline());
  } else if (m_unhandled) {
    report.add(*m_unhandled);
  }
}

}  // namespace gpuready::monitor
