#include "monitor/observer.h"

#include <cstring>
#include <future>

#include "catalog/cause_ids.h"
#include "explain/explain.h"
#include "explain/scanner.h"
#include "os/host.h"
#include "util/ranges.h"
#include "util/unicode.h"

namespace gpuready::monitor {
namespace {

class Observer {
public:
  Observer(const ObserverInputs& inputs, const explain::Rulebook& book)
      : m_inputs(inputs), m_book(book), m_scanner(book, m_evidence, "the job's output") {
    // Text, which the decoder drops, so that a job's first bytes are not taken for the mark of a packed file.
    std::ignore = m_scanner.feed("\x1B[0m\x1B[0m");
  }

  Result<Observation> run(std::future<Result<JobRecord>>& recording) {
    constexpr double k_interval = 0.25;
    double followed = 0;
    while (!m_inputs.output.has_ended()) {
      take_output(m_inputs.output.read(k_interval));
      if (os::steady_seconds() > followed + k_interval) {
        followed = os::steady_seconds();
        take_output(m_inputs.nccl.read_new());
      }
    }
    m_inputs.output.read_rest(4, [&](std::string_view bytes) { take_output(bytes); });
    return recording.get().map([&](const JobRecord& job) {
      return Observation{job, explain(job.exit), last_lines()};
    });
  }

private:
  bool take_output(std::string_view bytes) {
    constexpr std::size_t k_tail = 16384;
    std::ignore = m_scanner.feed(bytes);
    m_tail.append(bytes.substr(bytes.size() - std::min(bytes.size(), k_tail)));
    m_tail.erase(0, m_tail.size() > 2 * k_tail ? m_tail.size() - k_tail : 0);
    return !bytes.empty();
  }

  std::vector<report::Finding> explain(const JobExit& exit) {
    const double deadline = os::steady_seconds() + 3;
    while (take_output(m_inputs.nccl.read_new()) && os::steady_seconds() < deadline) {
    }
    // The end is told to the rules in the words of a shell or a scheduler.
    if (exit.signal == SIGKILL || exit.signal == SIGSEGV || exit.signal == SIGBUS || exit.signal == SIGILL) {
      std::ignore = m_scanner.feed(fmt::format("{}\n", strsignal(exit.signal)));
    } else if (exit.status != 0 && exit.interruption == 0) {
      std::ignore = m_scanner.feed(fmt::format("Exited with exit code {}\n", exit.status));
    }
    std::ignore = m_scanner.finish();
    std::vector<report::Finding> findings = explain::diagnose(
        m_evidence, m_book, exit.status == 0 ? explain::JobEnd::succeeded : explain::JobEnd::failed);
    const bool self_evident =
        exit.interruption != 0 || exit.signal == SIGPIPE || m_tail.starts_with("gpuready: ");
    std::erase_if(findings, [&](const report::Finding& finding) {
      return self_evident && finding.id == cause::unknown_failure;
    });
    for (report::Finding& finding : findings) {
      std::erase_if(finding.evidence, [&](const std::string& line) {
        return line.ends_with(fmt::format(": Exited with exit code {}", exit.status));
      });
      if (const Strings last = last_lines(); finding.evidence.empty() && !last.empty()) {
        finding.evidence.push_back("Its last line: " + last.back());
      }
    }
    return findings;
  }

  // As a terminal would have left them.
  Strings last_lines() const {
    constexpr std::size_t k_lines = 40;
    const std::string text = without_escapes(m_tail);
    Strings kept;
    for (std::string_view line : split(trim(text), '\n')) {
      line.remove_suffix(line.ends_with('\r') ? 1 : 0);
      kept.emplace_back(line.substr(line.rfind('\r') + 1).substr(0, 1000));
    }
    kept.erase(kept.begin(), kept.end() - static_cast<std::ptrdiff_t>(
                                              trim(text).empty() ? 0 : std::min(kept.size(), k_lines)));
    return kept;
  }

  const ObserverInputs& m_inputs;
  const explain::Rulebook& m_book;
  explain::LogEvidence m_evidence;
  explain::LogScanner m_scanner;
  std::string m_tail;
};

}  // namespace

Result<Observation> observe_job(const ObserverInputs& inputs, const catalog::Catalog& catalog) {
  // With no thread to spare it is deferred, and the gap in the samples then shows as "not measured".
  auto recording = std::async(std::launch::async | std::launch::deferred,
                              [&] { return record_job(inputs.sampler, inputs.ending, inputs.start); });
  return explain::Rulebook::load(catalog).and_then(
      [&](const explain::Rulebook& book) { return Observer(inputs, book).run(recording); });
}

}  // namespace gpuready::monitor
