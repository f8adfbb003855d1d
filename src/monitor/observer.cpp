#include "monitor/observer.h"

#include <poll.h>
#include <unistd.h>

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

std::optional<std::int64_t> oom_kill_count() {
  const std::string counters = os::read_bytes("/proc/vmstat").value_or("");
  return parse_integer(text_between(counters, "\noom_kill ", "\n"));
}

void add_reading(const GpuReading& reading, JobRecord& job) {
  const bool is_during_job = reading.time > job.start;
  if (reading.index >= job.gpus.size()) {
    job.gpus.emplace_back(reading, job.start);
    if (is_during_job) {
      job.why_unmeasured = tr("the NVIDIA driver answered only after the job had started");
    }
  } else if (is_during_job) {
    job.gpus[reading.index].add(reading);
  } else {
    job.gpus[reading.index] = GpuUsage(reading, job.start);
  }
}

// Collects the sampler's readings until a JobExit arrives on `exit_socket`. The sampler's pipe holds only two
// samples of eight GPUs, and sampling stops while it is full, so this needs a thread of its own.
Result<JobRecord> record_job(GpuSampler& sampler, int exit_socket, double start, const JobWatcher& watcher) {
  const auto kills_before = oom_kill_count();
  JobRecord job{.start = start};
  std::array<pollfd, 2> waiting{{{sampler.descriptor(), POLLIN, 0}, {exit_socket, POLLIN, 0}}};
  while (poll(waiting.data(), waiting.size(), -1) > 0 && waiting[0].revents != 0) {
    if (const auto reading = sampler.receive()) {
      add_reading(*reading, job);
      const GpuUsage& gpu = job.gpus.at(reading->index);
      watcher.add_gpu_reading(*reading, gpu.used && gpu.baseline.processes().empty());
    } else {
      job.why_unmeasured = reading.error().message;
      waiting[0].fd = -1;
    }
  }
  if (read(exit_socket, &job.exit, sizeof job.exit) != sizeof job.exit) {
    return fail("the job's end was not reported");
  }
  job.had_oom_kill = kills_before ? std::optional(oom_kill_count() > kills_before) : std::nullopt;
  if (job.gpus.empty() && !job.why_unmeasured) {
    job.why_unmeasured = tr("the NVIDIA driver did not answer");
  }
  return job;
}

class Observer {
public:
  Observer(const ObserverInputs& inputs, const JobWatcher& watcher, const explain::RuleSet& rule_set)
      : m_inputs(inputs),
        m_watcher(watcher),
        m_rule_set(rule_set),
        m_scanner(rule_set, m_evidence, tr("the job's output")) {
    m_scanner.expect_plain_text();
  }

  Result<Observation> run(std::future<Result<JobRecord>>& recording) {
    constexpr double k_interval = 0.25;
    double nccl_read_at = 0;
    while (!m_inputs.output.has_ended()) {
      add_output(m_watcher.add_output(m_inputs.output.read(k_interval)));
      if (os::steady_seconds() > nccl_read_at + k_interval) {
        nccl_read_at = os::steady_seconds();
        add_output(m_inputs.nccl.read_new());
      }
    }
    m_watcher.stop_judging();
    m_inputs.output.read_rest(
        4, [&](std::string_view bytes) { add_output(m_watcher.add_output(std::string(bytes))); });
    const JobRecord job = TRY(recording.get());
    return Observation{job, m_watcher.finish(job.exit, explain_output(job.exit), m_inputs.ask_for_time),
                       last_lines()};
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

  std::vector<Finding> explain_output(const JobExit& exit) {
    const double deadline = os::steady_seconds() + 3;
    while (add_output(m_inputs.nccl.read_new()) && os::steady_seconds() < deadline) {
    }
    // The status of an interrupted job does not indicate a fault.
    std::ignore = m_scanner.finish({exit.interruption == 0 ? exit.status : 0, exit.signal});
    std::vector<Finding> findings =
        explain::diagnose(m_evidence, m_rule_set,
                          exit.status == 0 ? explain::JobResult::succeeded : explain::JobResult::failed);
    const Strings last = last_lines();
    // A command that cannot be executed prints one line, which says why, and ends with a shell's 126 or 127.
    const bool not_started = (exit.status == 126 || exit.status == 127) && last.size() == 1;
    if (not_started || exit.interruption != 0 || exit.signal == SIGPIPE) {
      std::erase_if(findings, [](const Finding& finding) { return finding.id == cause::unknown_failure; });
    }
    for (Finding& finding : findings) {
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
  const JobWatcher& m_watcher;
  const explain::RuleSet& m_rule_set;
  explain::LogEvidence m_evidence;
  explain::LogScanner m_scanner;
  std::string m_tail;
};

}  // namespace

Result<Observation> observe_job(const ObserverInputs& inputs, const catalog::Catalog& catalog) {
  const JobWatcher watcher(inputs.watch, catalog);
  // If no thread can be started, the recording is deferred, and the missing samples show as "not measured".
  auto recording = std::async(std::launch::async | std::launch::deferred, [&] {
    return record_job(inputs.sampler, inputs.exit_socket, inputs.watch.start, watcher);
  });
  return explain::RuleSet::load(catalog).and_then(
      [&](const explain::RuleSet& rule_set) { return Observer(inputs, watcher, rule_set).run(recording); });
}

}  // namespace gpuready::monitor
