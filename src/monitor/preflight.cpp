#include "monitor/preflight.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "checks/checks.h"
#include "formats/json.h"
#include "os/host.h"
#include "probe/probe.h"
#include "util/paths.h"

namespace gpuready::monitor {
namespace {

struct StoredCheck {
  std::vector<report::Section> sections;
  std::vector<report::FindingRecord> findings;
  std::vector<report::Skipped> skipped;
  GPUREADY_FIELDS(sections, findings, skipped)
};

// What follows "#!"; empty for any other file.
std::string first_line_of_script(const std::string& path) {
  const std::string start = os::OpenFile::open(path)
                                .and_then([](const os::OpenFile& file) { return file.read_start(512); })
                                .value_or("");
  return start.starts_with("#!") ? std::string(split_once(start, "\n").first.substr(2)) : "";
}

// The interpreter that the command is, or that its first line names, as torchrun's does.
std::optional<std::string> python_of(const std::string& program) {
  const auto is_python = [](std::string_view path) {
    return file_name(path).starts_with("python") && !contains(file_name(path), ".py");
  };
  auto path = os::find_program(program);
  if (!path || is_python(*path)) {
    return path;
  }
  const std::string line = first_line_of_script(*path);
  for (const std::string_view word : words(line)) {
    if (is_python(word)) {
      return os::find_program(std::string(word));
    }
  }
  return std::nullopt;
}

// The program may come after a wrapper such as `env` or `srun`. A bare name there is left to the wrapper,
// which may have another PATH, as `uv run` has.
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

Result<report::Report> check_for(const Strings& command, const std::optional<std::string>& python,
                                 Preflight::Scope scope, const catalog::Catalog& catalog) {
  const auto interpreter = python ? python : python_of_command(command);
  const bool exact = scope == Preflight::Scope::exact;
  probe::ProbeRequest request{.python = interpreter};
  for (const std::string& word : command) {
    if (word.ends_with(".py") && os::exists(word) && request.projects.empty()) {
      request.projects.push_back(os::absolute_path(word));
    }
  }
  auto snapshot = probe::take_snapshot(request, catalog);
  // What looked like an interpreter may be a wrapper.
  if (!snapshot && !python && interpreter && (!exact || !first_line_of_script(*interpreter).empty())) {
    request.python.reset();
    snapshot = probe::take_snapshot(request, catalog);
  }
  if (exact && snapshot && !snapshot->environment && (interpreter || !request.projects.empty())) {
    return fail("the job's Python environment was not found; name it with --python");
  }
  return snapshot.map([&](const snapshot::Snapshot& facts) {
    return checks::run_checks({facts, snapshot::target_of(facts, catalog), catalog});
  });
}

}  // namespace

report::Report join_check(report::Report& report, const report::Report& checked) {
  for (report::Finding& finding : report.findings) {
    if (const report::Finding* same =
            first(checked.findings, [&](const report::Finding& other) { return other.id == finding.id; })) {
      finding.evidence.push_back("The check before the job found this too: " + same->summary);
      finding.values = same->values;
      finding.remedies = same->remedies;
    }
  }
  report::Report in_full = report;
  for (report::Finding finding : checked.findings) {
    if (!report.has_finding(finding.id)) {
      finding.summary += " (Found by the check before the job.)";
      in_full.add(std::move(finding));
    }
  }
  append(in_full.skipped, checked.skipped);
  return in_full;
}

Preflight::Preflight(const Strings& command, const os::VariableChanges& variables,
                     const std::optional<std::string>& python, Scope scope, const catalog::Catalog& catalog,
                     const std::function<bool(const report::Report&)>& announce)
    : m_stored(os::above_standard_streams(os::Descriptor(memfd_create("check", MFD_CLOEXEC)))) {
  os::PipeEnds verdict = os::PipeEnds::open();
  m_helper =
      os::Helper::start("job-check", {m_stored.number(), verdict.writing.number(), STDERR_FILENO}, [&] {
        const auto send = [&](Verdict result) {
          os::write_all(verdict.writing.number(), std::string(1, static_cast<char>(result)));
        };
        dup2(STDERR_FILENO, STDOUT_FILENO);
        std::signal(SIGCHLD, SIG_DFL);
        os::change_variables(variables);
        const auto report = check_for(command, python, scope, catalog);
        if (!report) {
          os::print_progress("gpuready: " + report.error().message);
          send(Verdict::failed);
          return;
        }
        const StoredCheck stored{report->sections, mapped(report->findings, report::FindingRecord::of),
                                 report->skipped};
        os::write_all(m_stored.number(), formats::json_text(formats::encode(stored)));
        send(announce(*report) ? Verdict::stop : Verdict::go);
      });
  m_verdict = std::move(verdict.reading);
}

Preflight::Verdict Preflight::wait(double seconds) const {
  if (!os::wait_for_input(m_verdict.number(), seconds)) {
    return Verdict::unfinished;
  }
  const std::string verdict = os::read_some(m_verdict.number());
  return verdict.empty() ? Verdict::crashed : static_cast<Verdict>(verdict.front());
}

std::optional<report::Report> Preflight::report() const {
  std::string text(std::max<off_t>(lseek(m_stored.number(), 0, SEEK_END), 0), '\0');
  text.resize(std::max<ssize_t>(pread(m_stored.number(), text.data(), text.size(), 0), 0));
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
