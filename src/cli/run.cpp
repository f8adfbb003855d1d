// This process only starts the job, passes signals on and waits. Whatever could crash or hang (the check, the
// driver's library, reading the output) runs in a helper that the job does not depend on.
#include <unistd.h>

#include "catalog/cause_ids.h"
#include "cli/output.h"
#include "monitor/job_page.h"
#include "monitor/nccl_forwarder.h"
#include "monitor/preflight.h"
#include "os/file_writing.h"
#include "os/host.h"
#include "os/special_files.h"
#include "setup/saved_environment.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::cli {
namespace {

// How long the job's start waits for the check, and our exit for the summary.
constexpr double k_check_patience = 5;
constexpr double k_strict_patience = 120;
constexpr double k_nccl_timeout = 2;
constexpr double k_summary_patience = 10;

constexpr std::string_view k_strict_refusal = "gpuready: not starting the job, because of --strict.";

// This process's number among those that a launcher started. The innermost launcher comes first.
std::int64_t launcher_number(const Strings& names) {
  for (const std::string& name : names) {
    if (const auto number = parse_integer(os::variable(name).value_or(""))) {
      return *number;
    }
  }
  return 0;
}

// Of the copies on one machine, only the first checks and measures; each explains its own failure.
bool is_first_on_machine() {
  return launcher_number({"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                          "MV2_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID", "SLURM_LOCALID"}) == 0;
}

std::string page_for_this_rank(const std::string& path) {
  const std::int64_t rank =
      launcher_number({"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"});
  const std::size_t stem = path.size() - (path.ends_with(".html") ? 5 : 0);
  return rank == 0 ? path : fmt::format("{}.rank{}{}", path.substr(0, stem), rank, path.substr(stem));
}

// A broken or full standard error must not end this process before it has started the job.
void print_before_job(const std::string& line) {
  const auto on_pipe = std::signal(SIGPIPE, SIG_IGN);
  const auto on_size = std::signal(SIGXFSZ, SIG_IGN);
  os::print_progress(line);
  std::signal(SIGPIPE, on_pipe);
  std::signal(SIGXFSZ, on_size);
}

std::string why_unchecked(monitor::Preflight::Verdict verdict, double seconds) {
  if (verdict == monitor::Preflight::Verdict::unfinished) {
    return fmt::format("the check has not finished in {} seconds", seconds);
  }
  return verdict == monitor::Preflight::Verdict::crashed ? "the check crashed"
                                                         : "the check could not be made";
}

class RunCommand final : public Subcommand {
public:
  std::string name() const override { return "run"; }
  std::string help() const override {
    return "Run your job with a check before it, the GPUs watched during it, and a failure explained";
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        {"command", "COMMAND", "The job, after --", &m_command},
        {"--strict", "", "Start the job only if the check finishes and finds no error", &m_strict},
        {"--no-check", "", "Start the job without checking first", &m_no_check},
        {"--dir", "DIR", "The project whose settings the job gets, which may be another user's", &m_folder},
        {"--python", "PATH", "The environment to check (default: the command's own, else as for check)",
         &m_python},
        {"--report", "FILE.html", "Also write one page with the findings and plots over time", &m_page}};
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
    if (const auto valid = m_output.validate(catalog); !valid) {
      return fail(valid.error());
    }
    const auto saved = setup::saved_variables(project_search(*this, m_folder));
    if (!saved) {
      return fail("not starting the job without its project's settings: {}", saved.error().message);
    }
    m_variables = *saved;
    return (m_page ? prepare_page() : Result<void>()).map([&] {
      return monitor::exit_like(run_job(catalog));
    });
  }

private:
  monitor::JobExit run_job(const catalog::Catalog& catalog) {
    monitor::GpuSampler sampler(
        monitor::measures_of({monitor::Measure::memory_used, monitor::Measure::utilization,
                              monitor::Measure::power, monitor::Measure::power_limit,
                              monitor::Measure::temperature, monitor::Measure::throttle_reasons,
                              monitor::Measure::processes}),
        is_first_on_machine() ? std::nullopt : std::optional(2.0));
    const double deadline = os::steady_seconds() + k_check_patience;
    if (const int refusal = check_before_job(catalog); refusal != 0) {
      return {.status = refusal};
    }
    os::wait_for_input(sampler.descriptor(), deadline - os::steady_seconds());

    monitor::JobOutput output(m_command);
    monitor::JobSupervisor supervisor(output);
    monitor::NcclWarnings users_nccl_files(monitor::job_variable(m_variables, "NCCL_DEBUG_FILE").value_or(""),
                                           monitor::NcclWarnings::OldFiles::skipped);
    monitor::NcclForwarder nccl(m_variables, output.job_end(STDERR_FILENO));
    os::PipeEnds ending = os::PipeEnds::open_both_ways();
    const os::Helper observer =
        start_observer(sampler, output.take_reader(), users_nccl_files, std::move(ending.reading), catalog);
    sampler.close_descriptor();

    supervisor.run(m_command, m_variables);
    const double end_time = os::steady_seconds();
    if (m_preflight) {
      m_preflight->stop();
    }
    supervisor.linger(nccl.ask_to_flush(), k_nccl_timeout);
    const monitor::JobEnding end{supervisor.finish(), end_time};
    const int line = ending.writing.number();
    os::write_all(line, {reinterpret_cast<const char*>(&end), sizeof end});
    supervisor.linger(line, k_summary_patience);
    // The observer closes the line when it is done.
    if (m_page_is_special && !os::wait_for_input(line, 0)) {
      os::print_progress(fmt::format("gpuready: the report was not written: nothing reads {}", *m_page));
    }
    return end.exit;
  }

  Result<void> prepare_page() {
    m_page_is_special = os::is_special_file(*m_page);
    if (!m_page_is_special) {
      m_page = page_for_this_rank(*m_page);
    }
    // The observer has other descriptors, and /dev/stdout would mean something else there.
    if (const auto stream = os::descriptor_named_by(*m_page)) {
      m_page_stream = os::duplicate(*stream);
      // A descriptor that is closed now may be one of our own later.
      if (!m_page_stream) {
        return fail("--report {}: {}", *m_page, os::system_error_text());
      }
    } else if (!os::is_folder(parent_of(os::absolute_path(*m_page)))) {
      print_before_job(fmt::format("gpuready: --report {}: its folder does not exist yet", *m_page));
    }
    return {};
  }

  os::Helper start_observer(monitor::GpuSampler& sampler, monitor::JobOutputReader output,
                            monitor::NcclWarnings& nccl, os::Descriptor ending,
                            const catalog::Catalog& catalog) const {
    const monitor::ObserverInputs inputs{sampler, output, nccl, ending.number(), os::steady_seconds()};
    std::vector<int> kept{ending.number(), sampler.descriptor(), m_page_stream.number(),
                          m_preflight ? m_preflight->descriptor() : -1, STDERR_FILENO};
    append(kept, output.descriptors());
    return os::Helper::start("job-observer", kept, [&] { observe(inputs, catalog); });
  }

  // The status with which to refuse the job, or 0. With --strict every rank checks, since none hears the
  // others.
  int check_before_job(const catalog::Catalog& catalog) {
    if (m_no_check || (!m_strict && !is_first_on_machine())) {
      return 0;
    }
    m_preflight.emplace(m_command, m_variables, m_python,
                        m_strict ? monitor::Preflight::Scope::exact : monitor::Preflight::Scope::best_effort,
                        catalog, [&](const report::Report& checked) { return announce(checked, catalog); });
    const double timeout = m_strict ? k_strict_patience : k_check_patience;
    const monitor::Preflight::Verdict verdict = m_preflight->wait(timeout);
    if (verdict == monitor::Preflight::Verdict::go) {
      return 0;
    }
    if (verdict == monitor::Preflight::Verdict::stop) {
      if (auto checked = m_page ? m_preflight->report() : std::nullopt) {
        checked->failure = k_strict_refusal;
        write_page(std::move(*checked), {}, catalog);
      }
      return 1;
    }
    print_before_job(
        fmt::format("gpuready: {}; {}", why_unchecked(verdict, timeout),
                    m_strict ? "not starting the job, because of --strict" : "starting the job anyway"));
    return m_strict ? 2 : 0;
  }

  bool announce(report::Report checked, const catalog::Catalog& catalog) const {
    const bool stop = m_strict && m_output.has_error(checked);
    checked.failure =
        stop ? k_strict_refusal
             : "gpuready: the check found an error; starting the job anyway (--strict would not).";
    checked.success = "gpuready: " + checked.success;
    if (m_output.is_for_people()) {
      checked.sections.clear();
      checked.success +=
          checked.skipped.empty() ? "" : " (`gpuready check` lists what could not be checked.)";
      checked.skipped.clear();
      std::erase_if(checked.findings, [](const report::Finding& finding) {
        return finding.severity == report::Severity::note;
      });
    }
    if (stop || (m_output.is_for_people() && is_first_on_machine())) {
      std::ignore = m_output.print(std::move(checked), catalog);
    }
    return stop;
  }

  // In the observer's process.
  void observe(const monitor::ObserverInputs& inputs, const catalog::Catalog& catalog) const {
    dup2(STDERR_FILENO, STDOUT_FILENO);
    auto seen = monitor::observe_job(inputs, catalog);
    if (!seen) {
      os::print_progress("gpuready: the job is not being watched: " + seen.error().message);
      return;
    }
    // The job may have left the offset of a file in the middle of its output.
    lseek(STDERR_FILENO, 0, SEEK_END);
    if (!is_first_on_machine()) {
      if (seen->job.exit.status == 0 || seen->explained.empty()) {
        return;
      }
      seen->job.gpus.clear();
      seen->job.unmeasured = "the first process on this machine does that";
    }
    seen->job.visible_devices = monitor::job_variable(m_variables, "CUDA_VISIBLE_DEVICES");
    report::Report report = monitor::summarize_job(seen->job, seen->explained);
    for (const std::string& part : seen->job.exit.status != 0 ? inputs.output.unread_parts() : Strings()) {
      report.skip({cause::unknown_failure}, "the search for the cause left out " + part);
    }
    const report::Report checked =
        (m_preflight ? m_preflight->report() : std::nullopt).value_or(report::Report());
    const report::Report in_full = monitor::join_check(report, checked);
    // A special file may keep us waiting, so the summary comes first then.
    const auto write_page_if = [&](bool now) {
      if (now) {
        write_page(monitor::with_job_context(in_full, m_command, checked, *seen),
                   monitor::job_charts(seen->job), catalog);
      }
    };
    write_page_if(m_page && !m_page_is_special);
    report.sections.front().drawing = monitor::memory_sparklines(seen->job).drawing;
    std::ignore = m_output.is_for_people() && os::write_all(STDERR_FILENO, "\n");
    std::ignore = m_output.print(m_output.is_for_people() ? report : in_full, catalog);
    write_page_if(m_page_is_special);
  }

  void write_page(report::Report report, const std::vector<report::Chart>& charts,
                  const catalog::Catalog& catalog) const {
    report.ignore(m_output.ignored_ids());
    const std::string path = m_page_stream ? fmt::format("/dev/fd/{}", m_page_stream.number()) : *m_page;
    const auto written = os::write_file(path, monitor::render_job_page(std::move(report), charts, catalog),
                                        os::FileMode::private_data);
    if (!written) {
      os::print_progress("gpuready: the report was not written: " +
                         replace_all(written.error().message, path, *m_page));
    }
  }

  Strings m_command;
  Strings m_trailing;
  bool m_strict = false;
  bool m_no_check = false;
  std::optional<std::string> m_folder;
  std::optional<std::string> m_python;
  std::optional<std::string> m_page;
  bool m_page_is_special = false;
  os::Descriptor m_page_stream;
  Output m_output;
  os::VariableChanges m_variables;
  std::optional<monitor::Preflight> m_preflight;
};

}  // namespace

SubcommandPointer make_run_command() {
  return std::make_unique<RunCommand>();
}

}  // namespace gpuready::cli
