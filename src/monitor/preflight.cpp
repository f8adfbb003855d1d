#include "monitor/preflight.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "catalog/cause_ids.h"
#include "checks/checks.h"
#include "formats/json.h"
#include "jobs/jobs.h"
#include "os/files.h"
#include "os/machine_files.h"
#include "os/terminal.h"
#include "os/variables.h"
#include "probe/probe.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

struct StoredCheck {
  std::vector<report::Section> sections;
  std::vector<report::FindingRecord> findings;
  std::vector<report::Skipped> skipped;
  GPUREADY_FIELDS(sections, findings, skipped)
};

// What follows "#!"; empty for any other file.
std::string shebang_of(const std::string& path) {
  const std::string start = os::OpenFile::open(path)
                                .and_then([](const os::OpenFile& file) { return file.read_start(512); })
                                .value_or("");
  return start.starts_with("#!") ? std::string(split_once(start, "\n").first.substr(2)) : "";
}

// The program itself if it is Python, or the Python in its shebang line, as for torchrun.
std::optional<std::string> python_of(const std::string& program) {
  const auto is_python = [](std::string_view path) {
    return file_name(path).starts_with("python") && !contains(file_name(path), ".py");
  };
  auto path = os::find_program(program);
  if (!path || is_python(*path)) {
    return path;
  }
  const std::string line = shebang_of(*path);
  for (const std::string_view word : words(line)) {
    if (is_python(word)) {
      return os::find_program(std::string(word));
    }
  }
  return std::nullopt;
}

// The program may come after a wrapper such as `env` or `srun`. There only a path counts, because a
// wrapper such as `uv run` may search another PATH.
std::optional<std::string> python_of_command(const Strings& command) {
  for (const std::string& word : command) {
    if (auto python = &word == &command.front() || contains(word, "/") ? python_of(word) : std::nullopt) {
      return python;
    }
    if (file_name(word).starts_with("python") || word.ends_with(".py")) {
      break;
    }
  }
  return std::nullopt;
}

// If GPUs are hidden or missing, a launcher also has too few. That is one cause, so the graver finding stays.
void add_command_findings(report::Report& report, const jobs::JobCheck& command,
                          const snapshot::Target& target) {
  report::Report judged = command.judge(target, jobs::JobCheck::GpuCount::known);
  report::Finding* hidden = first(report.findings, [](const report::Finding& finding) {
    return finding.id == cause::gpu_not_visible && finding.severity != report::Severity::note;
  });
  report::Finding* too_few = first(
      judged.findings, [](const report::Finding& finding) { return finding.id == cause::launch_mismatch; });
  if (hidden != nullptr && too_few != nullptr &&
      !command.judge(target, jobs::JobCheck::GpuCount::unknown).has_finding(cause::launch_mismatch)) {
    if (hidden->severity != report::Severity::error) {
      std::swap(*hidden, *too_few);
    }
    hidden->evidence.push_back(too_few->summary);
    judged.findings.erase(judged.findings.begin() + (too_few - judged.findings.data()));
  }
  report.merge(std::move(judged));
}

Result<report::Report> check_job(const JobRequest& job, const catalog::Catalog& catalog) {
  const auto interpreter = job.python ? job.python : python_of_command(job.command);
  const bool is_strict = job.check == CheckMode::strict;
  probe::ProbeRequest request{.python = interpreter};
  for (const std::string& word : job.command) {
    if (word.ends_with(".py") && os::exists(word) && request.projects.empty()) {
      request.projects.push_back(os::absolute_path(word));
    }
  }
  const jobs::JobCheck command = TRY(jobs::JobCheck::of_command(
      job.command, {{os::read_bytes, os::names_in, os::absolute_path(".")}, os::all_variables()}, catalog));
  for (const jobs::JobEnvironment& environment : command.environments()) {
    // A script that chooses its own environment is not judged against ours.
    if (request.projects.empty() && !environment.activation) {
      request.projects = environment.python_scripts;
    }
  }
  auto snapshot = probe::take_snapshot(request, catalog);
  // A program named python may be a wrapper script. Try the default environment then.
  if (!snapshot && !job.python && interpreter && (!is_strict || !shebang_of(*interpreter).empty())) {
    request.python.reset();
    snapshot = probe::take_snapshot(request, catalog);
  }
  if (is_strict && snapshot && !snapshot->environment && (interpreter || !request.projects.empty())) {
    return fail("the job's Python environment was not found; name it with --python");
  }
  const snapshot::Snapshot facts = TRY(std::move(snapshot));
  const snapshot::Target target = snapshot::target_of(facts, catalog);
  report::Report report = checks::run_checks({facts, target, catalog});
  add_command_findings(report, command, target);
  return report;
}

// Whether `failure`, from the job's output, is how a job with the mistake `found` ends.
bool is_symptom_of(const report::Finding& failure, const report::Finding& found) {
  if (found.severity != report::Severity::error) {
    return false;
  }
  if (found.id == cause::launch_mismatch || found.id == cause::script_error) {
    return has(std::vector{cause::gpu_not_visible, cause::nccl_duplicate_gpu, cause::port_in_use,
                           cause::rendezvous_unreachable, cause::unknown_failure},
               failure.id);
  }
  return found.id == cause::config_conflict && failure.id == cause::unknown_failure;
}

}  // namespace

report::Report merge_check(report::Report& summary, const report::Report& checked) {
  for (report::Finding& finding : summary.findings) {
    if (const report::Finding* same =
            first(checked.findings, [&](const report::Finding& other) { return other.id == finding.id; })) {
      finding.evidence.push_back(tr("The check before the job found this too: {summary}", same->summary));
      finding.values = same->values;
      finding.remedies = same->remedies;
    }
  }
  for (const report::Finding& found : checked.findings) {
    report::Finding* symptom = first(summary.findings, [&](const report::Finding& finding) {
      return is_symptom_of(finding, found) && !checked.has_finding(finding.id);
    });
    if (symptom != nullptr && !summary.has_finding(found.id)) {
      Strings evidence = found.evidence;
      evidence.push_back(tr("The job then failed: {summary}", symptom->summary));
      append(evidence, symptom->evidence);
      *symptom = found;
      symptom->evidence = std::move(evidence);
    }
  }
  report::Report complete = summary;
  for (report::Finding finding : checked.findings) {
    if (!summary.has_finding(finding.id)) {
      finding.summary = join_sentences({finding.summary, tr("(Found by the check before the job.)")});
      complete.add(std::move(finding));
    }
  }
  append(complete.skipped, checked.skipped);
  return complete;
}

Preflight::Preflight(const JobRequest& job, const catalog::Catalog& catalog,
                     const std::function<Verdict(const report::Report&)>& judge)
    : m_report_file(os::above_standard_streams(memfd_create("check", MFD_CLOEXEC))) {
  os::Pipe pipe = os::Pipe::open();
  const std::vector<int> kept{m_report_file.number(), pipe.write_end.number(), STDERR_FILENO};
  m_helper = os::Process::fork_helper("job-check", kept, [&] {
    dup2(STDERR_FILENO, STDOUT_FILENO);
    std::signal(SIGCHLD, SIG_DFL);
    os::change_variables(job.variables);
    Verdict verdict = Verdict::failed;
    if (const auto report = check_job(job, catalog)) {
      const StoredCheck stored{report->sections, mapped(report->findings, report::FindingRecord::of),
                               report->skipped};
      os::write_all(m_report_file.number(), formats::json_text(formats::encode(stored)));
      verdict = judge(*report);
    } else {
      os::print_to_stderr("gpuready: " + report.error().message);
    }
    os::write_all(pipe.write_end.number(), std::string(1, static_cast<char>(verdict)));
  });
  m_verdict = std::move(pipe.read_end);
}

Preflight::Verdict Preflight::wait(double seconds) const {
  if (!os::wait_for_input(m_verdict.number(), seconds)) {
    return Verdict::unfinished;
  }
  const std::string verdict = os::read_some(m_verdict.number());
  return verdict.empty() ? Verdict::crashed : static_cast<Verdict>(verdict.front());
}

std::optional<report::Report> Preflight::report() const {
  const int file = m_report_file.number();
  const std::string text = os::read_at(file, 0, std::max<off_t>(lseek(file, 0, SEEK_END), 0));
  auto stored = formats::parse_json(text).and_then(formats::decode<StoredCheck>);
  if (!stored) {
    return std::nullopt;
  }
  return report::Report{
      stored->sections,
      mapped(stored->findings, [](const report::FindingRecord& record) { return record.whole(); }),
      stored->skipped};
}

}  // namespace gpuready::monitor
