#include "monitor/inspect.h"

#include <random>
#include <thread>

#include "catalog/cause_ids.h"
#include "formats/json_codec.h"
#include "monitor/live/descriptions.h"
#include "monitor/live/gpu_activity.h"
#include "monitor/live/history.h"
#include "monitor/live/job_search.h"
#include "monitor/live/rank_sampler.h"
#include "monitor/live/slow_verdict.h"
#include "monitor/live/stall_verdict.h"
#include "monitor/live/training_log.h"
#include "os/machine_files.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

// In seconds. Someone who asks has waited already, so a job counts as hung sooner than under `run`.
constexpr double k_inspect_hang_after = 10;
constexpr double k_inspect_profile = 4;
constexpr double k_least_watching = 6;
constexpr std::uint64_t k_read_log_bytes = 4U << 20;

// The JSON report's "ranks".
struct InspectedProcess {
  int pid = 0;
  RunState state = RunState::running;
  std::vector<Frame> stack;
  GPUREADY_FIELDS(pid, state, stack)
};

struct InspectedRank {
  int rank = 0;
  std::string host;
  int pid = 0;
  RunState state = RunState::running;
  double still_seconds = 0;
  std::vector<Frame> stack;
  std::optional<InspectedProcess> worker;
  GPUREADY_FIELDS(rank, host, pid, state, still_seconds, stack, worker)
};

struct Inspection {
  JobState job;
  double hang_after = 0;
  report::Report report;
};

// Whether more watching could still change the verdict.
bool is_undecided(const JobState& job, double hang_after) {
  return !judge_stall(job, hang_after) && any(job.ranks(), [](const RankState* rank) {
    return rank->process.state != RunState::ended && rank->process.still_seconds > 1.5;
  });
}

bool has_profiles(const JobState& job) {
  return !job.ranks().empty() &&
         all(job.ranks(), [](const RankState* rank) { return rank->profile.seconds >= k_least_watching; });
}

// Nothing if that `run` does not answer.
std::optional<Inspection> ask_run(const RunningRun& run, const InspectOptions& options) {
  std::optional<Inspection> inspection;
  for (const double start = os::steady_seconds(); true; std::this_thread::sleep_for(os::Seconds(0.25))) {
    const auto state = run.read();
    if (!state) {
      return inspection;
    }
    inspection = {state->peers ? state->peers->read_job(state->node) : JobState{{state->node}},
                  options.hang_after.value_or(std::min(k_inspect_hang_after, state->hang_after)),
                  {.findings = mapped(state->findings, std::mem_fn(&report::FindingRecord::whole))}};
    const JobState& job = inspection->job;
    const double waited = os::steady_seconds() - start;
    const bool is_young =
        waited < k_least_watching && !has_profiles(job) && !judge_stall(job, inspection->hang_after);
    const double longest = inspection->hang_after + 2 + (state->peers ? state->peers->interval : 0);
    if (options.only_stacks ||
        (!is_young && (waited > longest || !is_undecided(job, inspection->hang_after)))) {
      return inspection;
    }
  }
}

// Without `run`, only output that goes to a file can be read.
void judge_log(const NodeState& node, const LiveKnowledge& knowledge, report::Report& report) {
  std::set<os::FileIdentity> seen;
  for (const RankState& rank : node.ranks) {
    for (const int stream : {1, 2}) {
      const auto file = os::OpenFile::open(fmt::format("/proc/{}/fd/{}", rank.process.pid, stream));
      if (!file || !seen.insert(file->identity()).second) {
        continue;
      }
      TrainingLog log(knowledge.output);
      const std::uint64_t length = std::min(file->size(), k_read_log_bytes);
      log.add(file->read(file->size() - length, length).value_or(""), 0);
      if (auto loss = log.judge_loss(TrainingLog::Stage::running_old_text)) {
        report.add(std::move(*loss));
        return;
      }
    }
  }
  if (seen.empty()) {
    report.skip({cause::loss_not_finite}, tr("the job's output does not go to a file that can be read"));
  }
}

class DirectInspector {
public:
  DirectInspector(const FoundJob& found, const InspectOptions& options, const LiveKnowledge& knowledge)
      : m_options(options),
        m_knowledge(knowledge),
        m_hang_after(options.hang_after.value_or(k_inspect_hang_after)),
        m_sampler(found.root, knowledge, open_memory, found.port),
        m_history(os::steady_seconds(), m_hang_after) {}

  Inspection inspect() {
    // The first sample shows which children are ranks, and the second reads them.
    for (int round = 0; round < 2; ++round) {
      m_sampler.scan();
      m_history.add(m_sampler.sample());
    }
    if (!m_options.only_stacks) {
      watch();
    }
    Inspection inspection{job(), m_hang_after};
    if (!m_options.only_stacks) {
      judge_log(inspection.job.nodes.front(), m_knowledge, inspection.report);
    }
    if (const auto seconds = m_sampler.seconds_for_stack()) {
      inspection.report.attachments["seconds_for_stack"] = formats::json_line(*seconds);
    }
    return inspection;
  }

private:
  JobState job() const {
    NodeState node = m_history.state(os::MachineFiles().text("/proc/sys/kernel/hostname").value_or(""));
    std::vector<int> pids = mapped(m_sampler.descendants(), std::mem_fn(&ProcessStatus::pid));
    append(pids, mapped(m_sampler.ranks(), std::mem_fn(&RankRole::pid)));
    node.gpus = m_gpus.activity(pids, os::steady_seconds());
    return {{std::move(node)}};
  }

  void watch() {
    GpuSampler gpu_sampler(overview_measures() | unit_activity_measures(), 0.25);
    std::minstd_rand random(static_cast<unsigned>(os::steady_seconds()));
    std::uniform_real_distribution<double> interval(0.01, 0.03);
    const double start = os::steady_seconds();
    for (double next_scan = start; true; std::this_thread::sleep_for(os::Seconds(interval(random)))) {
      while (gpu_sampler.descriptor() >= 0 && os::wait_for_input(gpu_sampler.descriptor(), 0)) {
        if (const auto reading = gpu_sampler.receive()) {
          m_gpus.add(*reading, false);
        }
      }
      const double now = os::steady_seconds();
      const bool scans = now >= next_scan;
      if (scans) {
        next_scan = now + std::clamp(m_hang_after / 10, 0.2, 0.5);
        m_sampler.scan();
      }
      m_history.add(m_sampler.sample());
      if (scans && is_finished(now - start)) {
        return;
      }
    }
  }

  bool is_finished(double seconds) const {
    const JobState state = job();
    if (m_sampler.ranks().empty()) {
      return seconds > 1;
    }
    return judge_stall(state, m_hang_after) || seconds > std::max(m_hang_after + 2, k_least_watching) ||
           (seconds > k_least_watching && !is_undecided(state, m_hang_after));
  }

  const InspectOptions& m_options;
  const LiveKnowledge& m_knowledge;
  double m_hang_after;
  RankSampler m_sampler;
  History m_history;
  GpuActivityTracker m_gpus;
};

Strings stack_lines(const RankList& group) {
  Strings text{tr_plural("Rank {ranks}", "Ranks {ranks}", group.size(), numbers_text(numbers_of(group)))};
  const auto add_frames = [&](const ProcessState& process) {
    for (const Frame& frame : process.stack) {
      text.push_back("  " + place_text({frame}));
    }
  };
  add_frames(group.front()->process);
  if (const auto& worker = group.front()->worker) {
    text.push_back(tr("Its worker, process {pid}", worker->pid));
    add_frames(*worker);
  }
  return text;
}

void describe_job(const JobState& job, const InspectOptions& options, report::Report& report) {
  report::Section section{options.only_stacks ? tr("Stacks, innermost call first") : tr("Now")};
  if (options.only_stacks) {
    for (const RankList& group : group_by_place(job.ranks())) {
      append(section.drawing, stack_lines(group));
    }
  } else {
    section.drawing = describe_places(job.ranks());
  }
  report.sections.push_back(std::move(section));
  report.attachments["ranks"] = formats::json_line(mapped(job.ranks(), [](const RankState* rank) {
    const ProcessState& process = rank->process;
    const auto& worker = rank->worker;
    return InspectedRank{
        rank->rank,
        rank->host,
        process.pid,
        process.state,
        process.still_seconds,
        process.stack,
        worker ? std::optional(InspectedProcess{worker->pid, worker->state, worker->stack}) : std::nullopt};
  }));
  for (const RankState* rank : job.ranks()) {
    if (!rank->process.why_unread.empty()) {
      report.skip({cause::job_hung, cause::input_starved, cause::rank_straggling},
                  tr("the job's Python stacks were not read, so only what /proc shows was judged: {reason}. "
                     "A job that is "
                     "started by `gpuready run` can usually be read",
                     rank->process.why_unread));
    }
  }
}

}  // namespace

Result<report::Report> inspect_job(const InspectOptions& options, const catalog::Catalog& catalog) {
  const LiveKnowledge knowledge = TRY(LiveKnowledge::load(catalog));
  const FoundJob found = TRY(find_job(options.pid, knowledge));
  auto inspection = found.run ? ask_run(*found.run, options) : std::nullopt;
  if (!inspection) {
    inspection = DirectInspector(found, options, knowledge).inspect();
  }
  const JobState& job = inspection->job;
  if (job.ranks().empty()) {
    return fail("neither process {pid} nor any that it has started runs Python",
                options.pid.value_or(found.root));
  }
  report::Report report = std::move(inspection->report);
  describe_job(job, options, report);
  if (options.only_stacks) {
    return report;
  }
  const auto stall = judge_stall(job, inspection->hang_after);
  report.success = is_undecided(job, inspection->hang_after)
                       ? tr("No hang was found, though a rank has not moved for a while.")
                       : tr("The job is making progress.");
  report.failure = tr("The job is running, but it no longer learns.");
  if (stall) {
    report.findings.insert(report.findings.begin(), stall->finding);
    report.success = tr("The job is waiting.");
  }
  if (stall && stall->is_hang()) {
    report.failure = tr("The job is hung.");
  } else {
    append(report.findings, judge_slowness(job, k_inspect_profile));
  }
  return report;
}

}  // namespace gpuready::monitor
