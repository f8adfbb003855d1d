#include "monitor/observer.h"

#include <csignal>
#include <future>
#include <span>

#include "catalog/cause_ids.h"
#include "explain/explain.h"
#include "explain/scanner.h"
#include "util/message.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::monitor {
namespace {

class Observer {
public:
  Observer(const ObserverInputs& inputs, const explain::Rulebook& rule_set)
      : m_inputs(inputs), m_rule_set(rule_set), m_scanner(rule_set, m_evidence, tr("the job's output")) {
    m_scanner.expect_plain_text();
  }

  Result<Observation> run(std::future<Result<JobRecord>>& recording) {
    constexpr double k_interval = 0.25;
    double nccl_read_at = 0;
    while (!m_inputs.output.has_ended()) {
      add_output(m_inputs.output.read(k_interval));
      if (os::steady_seconds() > nccl_read_at + k_interval) {
        nccl_read_at = os::steady_seconds();
        add_output(m_inputs.nccl.read_new());
      }
    }
    m_inputs.output.read_rest(4, [&](std::string_view bytes) { add_output(bytes); });
    return recording.get().map([&](const JobRecord& job) {
      return Observation{job, explain_output(job.exit), last_lines()};
    });
  }

private:
  bool add_output(std::string_view bytes) {
    constexpr std::size_t k_tail_size = 16384;
    std::ignore = m_scanner.feed(bytes);
    m_tail.append(bytes.substr(bytes.size() - std::min(bytes.size(), k_tail_size)));
    if (m_tail.size() > 2 * k_tail_size) {
      m_tail.erase(0, m_tail.size() - k_tail_size);
    }
    return !bytes.empty();
  }

  std::vector<report::Finding> explain_output(const JobExit& exit) {
    const double deadline = os::steady_seconds() + 3;
    while (add_output(m_inputs.nccl.read_new()) && os::steady_seconds() < deadline) {
    }
    // The status of an interrupted job does not indicate a fault.
    std::ignore = m_scanner.finish({exit.interruption == 0 ? exit.status : 0, exit.signal});
    std::vector<report::Finding> findings = explain::diagnose(
        m_evidence, m_rule_set, exit.status == 0 ? explain::JobEnd::succeeded : explain::JobEnd::failed);
    const Strings last = last_lines();
    // A command that cannot be executed prints one line, which says why, and ends with a shell's 126 or 127.
    const bool not_started = (exit.status == 126 || exit.status == 127) && last.size() == 1;
    if (not_started || exit.interruption != 0 || exit.signal == SIGPIPE) {
      std::erase_if(findings,
                    [](const report::Finding& finding) { return finding.id == cause::unknown_failure; });
    }
    for (report::Finding& finding : findings) {
      if (finding.evidence.empty() && !last.empty()) {
        finding.evidence.push_back(tr("Its last line: {line}", last.back()));
      }
    }
    return findings;
  }

  // The last lines of output as a terminal shows them: a carriage return overwrites its line.
  Strings last_lines() const {
    constexpr std::size_t k_lines = 40;
    const std::string text = without_escapes(m_tail);
    if (trim(text).empty()) {
      return {};
    }
    const std::vector<std::string_view> all_lines = split(trim(text), '\n');
    return mapped(std::span(all_lines).last(std::min(all_lines.size(), k_lines)), [](std::string_view line) {
      line.remove_suffix(line.ends_with('\r') ? 1 : 0);
      return std::string(line.substr(line.rfind('\r') + 1).substr(0, 1000));
    });
  }

  const ObserverInputs& m_inputs;
  const explain::Rulebook& m_rule_set;
  explain::LogEvidence m_evidence;
  explain::LogScanner m_scanner;
  std::string m_tail;
};

}  // namespace

Result<Observation> observe_job(const ObserverInputs& inputs, const catalog::Catalog& catalog) {
  // If no thread can be started, the recording is deferred, and the missing samples show as "not measured".
  auto recording = std::async(std::launch::async | std::launch::deferred,
                              [&] { return record_job(inputs.sampler, inputs.exit_socket, inputs.start); });
  return explain::Rulebook::load(catalog).and_then(
      [&](const explain::Rulebook& rule_set) { return Observer(inputs, rule_set).run(recording); });
}

}  // namespace gpuready::monitor
