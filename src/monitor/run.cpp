// Nothing that goes wrong in gpuready may end or stall the job. So this process only starts the job, forwards
// signals and waits. Whatever could crash or hang (the check, the driver's library, reading the output) runs
// in a helper process that the job does not depend on, and every wait for a helper has a timeout.
#include "monitor/run.h"

#include <unistd.h>

#include "catalog/cause_ids.h"
#include "catalog/redactor.h"
#include "monitor/nccl_forwarder.h"
#include "monitor/observer.h"
#include "os/file_writing.h"
#include "os/machine_files.h"
#include "os/special_files.h"
#include "os/terminal.h"
#include "os/variables.h"
#include "report/render.h"
#include "util/dates.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

// In seconds. The first two delay the job's start, and the others our exit.
constexpr int k_check_timeout = 5;
constexpr int k_strict_timeout = 120;
constexpr int k_nccl_timeout = 2;
constexpr int k_summary_timeout = 10;

// What the observer sends after the job, as raw bytes.
struct ObserverReply {
  bool needs_time = false;  // another reply will follow
  bool was_stopped = false;
  bool restarts = false;
  Attempt next_attempt;
};

// The number in the first of these variables that is set, or 0. Launchers nest, so the innermost comes first.
// The names are not read from data/selftest/launchers.toml, because a job must start even if data is broken.
std::int64_t launcher_rank(const Strings& variables) {
  for (const std::string& name : variables) {
    if (const auto rank = parse_integer(os::variable(name).value_or(""))) {
      return *rank;
    }
  }
  return 0;
}

std::string page_for_this_rank(const std::string& path) {
  const std::int64_t rank =
      launcher_rank({"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"});
  const std::size_t stem = path.size() - (path.ends_with(".html") ? 5 : 0);
  return rank == 0 ? path : fmt::format("{}.rank{}{}", path.substr(0, stem), rank, path.substr(stem));
}

// A broken or full standard error must not end this process before it has started the job.
void print_before_job(const std::string& line) {
  const auto on_pipe = std::signal(SIGPIPE, SIG_IGN);
  const auto on_size = std::signal(SIGXFSZ, SIG_IGN);
  os::print_to_stderr(line);
  std::signal(SIGPIPE, on_pipe);
  std::signal(SIGXFSZ, on_size);
}

std::string why_unchecked(Preflight::Verdict verdict, int seconds) {
  if (verdict == Preflight::Verdict::unfinished) {
    return tr_plural("the check has not finished in {count} second",
                     "the check has not finished in {count} seconds", seconds);
  }
  return verdict == Preflight::Verdict::crashed ? tr("the check crashed") : tr("the check could not be made");
}

std::string strict_refusal() {
  return tr("gpuready: not starting the job, because of --strict.");
}

// Adds what the reader of a shared page needs: the command, the host, the end of the output and the machine.
Report with_job_context(Report report, const Strings& command, const Report& checked,
                        const Observation& observed) {
  std::vector<report::Row>& rows = report.sections.front().rows;
  rows.insert(rows.begin(),
              {{tr("Command"), join(mapped(command, shell_quote), " ")},
               {tr("Host"), os::MachineFiles().text("/proc/sys/kernel/hostname").value_or(tr("unknown"))},
               {tr("Ended"), clock_text(time(nullptr), "%Y-%m-%d %H:%M:%S %z", TimeZone::local)}});
  if (!observed.last_lines.empty()) {
    report.sections.push_back({tr("The end of the output"), {}, observed.last_lines});
  }
  if (!checked.sections.empty()) {
    report.sections.push_back({tr("Machine and environment"), checked.sections.front().rows});
  }
  return report;
}

class JobRunner {
public:
  JobRunner(RunOptions options, const catalog::Catalog& catalog)
      : m_options(std::move(options)), m_catalog(catalog) {}

  Result<void> prepare_page() {
    std::optional<std::string>& page = m_options.page;
    if (!page) {
      return {};
    }
    m_page_is_special = os::is_special_file(*page);
    if (!m_page_is_special) {
      page = page_for_this_rank(*page);
    }
    // A name such as /dev/stdout is resolved now, because the observer has other descriptors.
    if (const auto stream = os::descriptor_named_by(*page)) {
      m_page_stream = os::duplicate(*stream);
      if (!m_page_stream) {
        return fail("--report {path}: {reason}", *page, os::system_error_text());
      }
    } else if (!os::is_folder(parent_of(os::absolute_path(*page)))) {
      print_before_job(tr("gpuready: --report {path}: its folder does not exist yet", *page));
    }
    return {};
  }

  JobExit run() {
    // A relay closes our standard output when the job closes its own.
    const os::Descriptor output =
        m_options.live.restarts > 0 ? os::duplicate(STDOUT_FILENO) : os::Descriptor();
    while (true) {
      GpuSampler sampler(job_measures(), m_is_first_local_rank ? std::nullopt : std::optional(2.0));
      const double deadline = os::steady_seconds() + k_check_timeout;
      if (const int refusal = m_attempt.number == 0 ? check_before_job() : 0; refusal != 0) {
        return {.status = refusal};
      }
      // The first sample is the baseline, so it should come before the job starts.
      os::wait_for_input(sampler.descriptor(), deadline - os::steady_seconds());
      ObserverReply reply;
      JobExit exit = run_attempt(sampler, reply);
      if (!reply.restarts) {
        // A job may answer our signal with status 0.
        exit.status = reply.was_stopped && exit.status == 0 ? 1 : exit.status;
        return exit;
      }
      m_attempt = reply.next_attempt;
      dup2(output.number(), STDOUT_FILENO);
    }
  }

private:
  Measures job_measures() const {
    return m_is_first_local_rank ? overview_measures() | unit_activity_measures() : overview_measures();
  }

  JobExit run_attempt(GpuSampler& sampler, ObserverReply& reply) {
    os::VariableChanges variables = m_options.job.variables;
    if (m_options.live.restarts > 0) {
      variables["GPUREADY_RESTART_COUNT"] = std::to_string(m_attempt.number);
    }
    JobOutput output(m_options.job.command);
    if (!m_signals) {
      m_signals.emplace();
    }
    JobSupervisor supervisor(output, *m_signals);
    NcclLogReader users_nccl_logs(os::variable_after(variables, "NCCL_DEBUG_FILE").value_or(""),
                                  NcclLogReader::OldFiles::skipped);
    NcclForwarder nccl(variables, output.job_descriptor(STDERR_FILENO));
    os::Pipe sockets = os::Pipe::open_socket_pair();
    os::Pipe memory = os::Pipe::open_socket_pair();
    const os::Process observer = start_observer(sampler, output.take_reader(), users_nccl_logs,
                                                std::move(sockets.read_end), std::move(memory.read_end));
    sampler.close_descriptor();
    supervisor.serve_memory_requests(std::move(memory.write_end));

    supervisor.run(m_options.job.command, variables);
    if (m_preflight) {
      m_preflight->stop();
    }
    supervisor.wait_for_close(nccl.ask_to_flush(), k_nccl_timeout);
    const JobExit exit = supervisor.finish();
    const int to_observer = sockets.write_end.number();
    os::write_all(to_observer, {reinterpret_cast<const char*>(&exit), sizeof exit});
    do {
      supervisor.wait_for_close(to_observer, k_summary_timeout);
      const bool has_answered = os::wait_for_input(to_observer, 0);
      if (!has_answered || read(to_observer, &reply, sizeof reply) != sizeof reply) {
        reply = {};
      }
      if (!has_answered && m_page_is_special) {
        os::print_to_stderr(
            tr("gpuready: the report was not written: nothing reads {path}", *m_options.page));
      }
    } while (reply.needs_time);
    reply.restarts = reply.restarts && !supervisor.was_interrupted();
    return exit;
  }

  // Returns the status with which to refuse the job, or 0.
  int check_before_job() {
    const bool is_strict = m_options.job.check == CheckMode::strict;
    // With --strict every rank checks, because the ranks cannot tell each other to stop.
    if (m_options.job.check == CheckMode::none || (!is_strict && !m_is_first_local_rank)) {
      return 0;
    }
    m_preflight.emplace(m_options.job, m_catalog,
                        [&](const Report& checked) { return judge_check(checked); });
    const int timeout = is_strict ? k_strict_timeout : k_check_timeout;
    const Preflight::Verdict verdict = m_preflight->wait(timeout);
    if (verdict == Preflight::Verdict::start) {
      return 0;
    }
    if (verdict == Preflight::Verdict::refuse) {
      if (auto checked = m_options.page ? m_preflight->report() : std::nullopt) {
        checked->failure = strict_refusal();
        write_page(std::move(*checked), {});
      }
      return 1;
    }
    const std::string reason = why_unchecked(verdict, timeout);
    print_before_job(is_strict ? tr("gpuready: {reason}; not starting the job, because of --strict", reason)
                               : tr("gpuready: {reason}; starting the job anyway", reason));
    return is_strict ? 2 : 0;
  }

  // Runs in the check's process, and prints its report if that is wanted.
  Preflight::Verdict judge_check(Report checked) const {
    Report relevant = checked;
    relevant.ignore(m_options.ignored);
    const bool refuses = m_options.job.check == CheckMode::strict && relevant.count(Severity::error) > 0;
    checked.failure =
        refuses ? strict_refusal()
                : tr("gpuready: the check found an error; starting the job anyway (--strict would not).");
    checked.success = "gpuready: " + checked.success;
    if (m_options.is_for_people) {
      if (!checked.skipped.empty()) {
        checked.success =
            join_sentences({checked.success, tr("(`gpuready check` lists what could not be checked.)")});
      }
      checked.sections.clear();
      checked.skipped.clear();
      std::erase_if(checked.findings, [](const auto& finding) { return finding.severity == Severity::note; });
    }
    if (refuses || (m_options.is_for_people && m_is_first_local_rank)) {
      m_options.print(std::move(checked));
    }
    return refuses ? Preflight::Verdict::refuse : Preflight::Verdict::start;
  }

  // `output` and the sockets are taken by value, so that this process closes its copies of them.
  os::Process start_observer(GpuSampler& sampler, JobOutputReader output, NcclLogReader& nccl,
                             os::Descriptor socket, os::Descriptor memory) const {
    const auto send_reply = [&](const ObserverReply& reply) {
      os::write_all(socket.number(), {reinterpret_cast<const char*>(&reply), sizeof reply});
    };
    const ObserverInputs inputs{
        sampler,
        output,
        nccl,
        socket.number(),
        {m_options.live, m_attempt, m_options.ignored, getpid(), memory.number(), os::steady_seconds()},
        [&] { send_reply({.needs_time = true}); }};
    std::vector<int> kept{socket.number(),
                          memory.number(),
                          sampler.descriptor(),
                          m_page_stream.number(),
                          m_preflight ? m_preflight->descriptor() : -1,
                          STDERR_FILENO};
    append(kept, output.descriptors());
    return os::Process::fork_helper("job-observer", kept, [&] {
      dup2(STDERR_FILENO, STDOUT_FILENO);
      auto observed = observe_job(inputs, m_catalog);
      if (!observed) {
        os::print_to_stderr(tr("gpuready: the job is not being watched: {reason}", observed.error().message));
        return;
      }
      const WatchResult& watched = observed->watched;
      report_job(*observed, output);
      send_reply({false, watched.was_stopped, watched.restart.restarts, watched.next_attempt});
    });
  }

  // Runs in the observer's process, after the job.
  void report_job(Observation& observed, const JobOutputReader& output) const {
    JobRecord& job = observed.job;
    const Report& watched = observed.watched.report;
    job.was_stopped = observed.watched.was_stopped;
    // The job may have left the file's offset in the middle of its output.
    lseek(STDERR_FILENO, 0, SEEK_END);
    if (!m_is_first_local_rank) {
      const bool has_own_news =
          watched.has_finding(cause::loss_not_finite) || watched.has_finding(cause::ranks_left_running);
      if ((job.exit.status == 0 && !has_own_news) || watched.findings.empty()) {
        return;
      }
      job.gpus.clear();
      job.why_unmeasured = tr("the first process on this machine does that");
    }
    job.visible_devices = os::variable_after(m_options.job.variables, "CUDA_VISIBLE_DEVICES");
    Report summary = summarize_job(job, watched.findings);
    append(summary.skipped, watched.skipped);
    if (file_name(m_options.job.command.front()) == "srun") {
      summary.skip({cause::job_hung},
                   tr("Slurm starts the ranks out of gpuready's sight; write `srun gpuready run --`"));
    }
    if (job.exit.status != 0) {
      for (const std::string& reason : output.omissions()) {
        summary.skip({cause::unknown_failure}, reason);
      }
    }
    const Report checked = (m_preflight ? m_preflight->report() : std::nullopt).value_or(Report());
    Report complete = merge_check(summary, checked);
    append(complete.sections, watched.sections);
    std::vector<report::Chart> charts = observed.watched.charts;
    append(charts, job_charts(job));
    const auto write_job_page = [&] {
      write_page(with_job_context(complete, m_options.job.command, checked, observed), charts);
    };
    if (m_options.page && !m_page_is_special) {
      write_job_page();
    }
    if (m_options.is_for_people) {
      summary.sections.front().drawing = memory_sparklines(job);
      os::write_all(STDERR_FILENO, "\n");
    }
    // Programs get one report, on the last attempt, and nothing after it.
    const RestartDecision& restart = observed.watched.restart;
    if (m_options.is_for_people) {
      m_options.print(summary);
    }
    if (!restart.message.empty()) {
      os::print_to_stderr(restart.message);
    }
    if (!m_options.is_for_people && !restart.restarts) {
      m_options.print(complete);
    }
    // Writing to a FIFO or a stream may block, so that comes after the summary.
    if (m_page_is_special && !restart.restarts) {
      write_job_page();
    }
  }

  void write_page(Report report, const std::vector<report::Chart>& charts) const {
    report.ignore(m_options.ignored);
    report.sort_worst_first();
    m_catalog.explain(report);
    // The page is meant to be sent to others, so it holds no credentials.
    report = catalog::Redactor(m_catalog, os::all_variables()).report(std::move(report));
    const std::string html = report::render_html(report, charts);
    Result<void> written;
    if (!m_page_stream) {
      written = os::write_file(*m_options.page, html, os::FileMode::private_data);
    } else if (!os::write_all(m_page_stream.number(), html)) {
      written = fail("cannot write {path}: {reason}", *m_options.page, os::system_error_text());
    }
    if (!written) {
      os::print_to_stderr(tr("gpuready: the report was not written: {reason}", written.error().message));
    }
  }

  RunOptions m_options;
  const catalog::Catalog& m_catalog;
  // Only the first rank on a machine checks and measures. Every rank explains its own failure.
  bool m_is_first_local_rank =
      launcher_rank({"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                     "MV2_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID", "SLURM_LOCALID"}) == 0;
  bool m_page_is_special = false;
  os::Descriptor m_page_stream;
  std::optional<Preflight> m_preflight;
  std::optional<BlockedSignals> m_signals;
  Attempt m_attempt;
};

}  // namespace

Result<int> run_job(RunOptions options, const catalog::Catalog& catalog) {
  JobRunner runner(std::move(options), catalog);
  TRY(runner.prepare_page());
  return exit_like(runner.run());
}

}  // namespace gpuready::monitor
