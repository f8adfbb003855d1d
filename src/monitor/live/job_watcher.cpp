#include "monitor/live/job_watcher.h"

#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>

#include "catalog/cause_ids.h"
#include "monitor/live/deadline.h"
#include "monitor/live/history.h"
#include "monitor/live/job_ending.h"
#include "monitor/live/journal.h"
#include "monitor/live/published_state.h"
#include "os/machine_files.h"
#include "report/render.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

// In seconds.
constexpr double k_sample_interval = 0.1;
constexpr double k_quick_sample_interval = 0.04;
constexpr double k_quick_start = 30;
constexpr int k_finish_timeout = 4;
constexpr int k_finish_timeout_if_ending = 200;
constexpr double k_wait_for_peers = 60;
constexpr std::size_t k_most_own_lines = 512;

std::vector<report::CauseId> causes_from_stacks() {
  return {cause::job_hung, cause::input_starved, cause::rank_straggling};
}

}  // namespace

// All that the threads share. The watcher's thread may outlive the others, so it owns this too.
struct JobWatcher::Shared {
  Shared(WatchSetup given, Result<LiveKnowledge> loaded)
      : setup(std::move(given)),
        why_unwatched(loaded ? "" : loaded.error().message),
        knowledge(std::move(loaded).value_or(LiveKnowledge())),
        log(knowledge.output),
        journal(setup.options.hang_after) {}

  const WatchSetup setup;
  std::string why_unwatched;
  const LiveKnowledge knowledge;
  std::mutex mutex;
  std::condition_variable changed;
  TrainingLog log;
  GpuActivityTracker gpus;
  Journal journal;
  // If standard error is a file, what we print is read back with the job's output.
  Strings own_lines;
  bool has_job_ended = false;
  bool is_stopping = false;
  std::optional<JobExit> exit;
  std::vector<report::Finding> explained;
  std::optional<WatchResult> result;

  // With the mutex held.
  WatchResult conclusion() const {
    WatchResult concluded{.was_stopped = is_stopping};
    JobEnd end = exit->status == 0 ? JobEnd::succeeded : JobEnd::failed;
    if (is_stopping || exit->interruption != 0) {
      end = is_stopping ? JobEnd::stopped_for_hang : JobEnd::interrupted;
    }
    concluded.report.findings = journal.conclude(explained, end);
    if (auto loss = log.judge_loss(TrainingLog::Stage::ended)) {
      concluded.report.add(std::move(*loss));
    }
    if (auto chart = log.loss_chart()) {
      concluded.charts.push_back(std::move(*chart));
    }
    return concluded;
  }
};

class JobWatcher::Loop {
public:
  Loop(Shared& shared, const catalog::Catalog& catalog)
      : m_shared(shared),
        m_setup(shared.setup),
        m_options(shared.setup.options),
        m_catalog(catalog),
        m_sampler(m_setup.root, shared.knowledge,
                  [socket = m_setup.memory_socket](int pid) { return ask_for_memory(socket, pid); }),
        m_history(m_setup.start, m_options.hang_after) {}

  void run() {
    // A short job should not wait for all this.
    if (!sleep_unless_ended(0.05) && m_options.restarts == 0 && !m_options.warn_before) {
      finish();
      return;
    }
    m_peers = PeerGroup::of_this_process(m_catalog, m_setup.attempt.number);
    if (m_peers) {
      m_peers->interval = std::clamp(m_options.hang_after / 15, 0.5, 3.0) + m_peers->count / 500.0;
    }
    if (m_options.warn_before) {
      m_warner.emplace(m_options, m_shared.knowledge);
    }
    // Random intervals cannot fall into step with the job's loop.
    std::minstd_rand random(static_cast<unsigned>(getpid()));
    std::uniform_real_distribution<double> jitter(0.5, 1.5);
    for (double next_scan = 0; true;) {
      const double now = os::steady_seconds();
      const bool is_early = now < m_setup.start + k_quick_start;
      const bool scans = now >= next_scan;
      if (scans) {
        next_scan = now + std::clamp(m_options.hang_after / 10, 0.2, is_early ? 0.5 : 1.0);
        m_sampler.scan();
      }
      m_history.add(m_sampler.sample());
      if (scans) {
        review();
      }
      // A rank that seems to stand still may only be seldom anywhere else.
      const double still = m_history.longest_still();
      const bool is_quick = is_early || (still > 1 && still < 2 * m_options.hang_after);
      const double interval = (is_quick ? k_quick_sample_interval : k_sample_interval) * jitter(random);
      if (!sleep_unless_ended(m_sampler.ranks().empty() ? next_scan - now : interval)) {
        break;
      }
    }
    finish();
  }

private:
  bool sleep_unless_ended(double seconds) const {
    std::unique_lock lock(m_shared.mutex);
    return !m_shared.changed.wait_for(lock, os::Seconds(seconds), [&] { return m_shared.has_job_ended; });
  }

  NodeState own_state() const {
    NodeState node = m_history.state(m_host);
    node.index = m_peers ? m_peers->index : 0;
    const double now = os::steady_seconds();
    const auto since = [&](std::optional<double> time) {
      return time ? std::optional(now - m_setup.start - *time) : std::nullopt;
    };
    const std::vector<int> pids = mapped(m_sampler.descendants(), std::mem_fn(&ProcessStatus::pid));
    const std::lock_guard lock(m_shared.mutex);
    node.gpus = m_shared.gpus.activity(pids, now);
    node.seconds_since_output = since(m_shared.log.last_output_time());
    node.seconds_since_step = since(m_shared.log.last_step_time());
    node.is_stopping = m_shared.is_stopping;
    return node;
  }

  void tell(report::Report news) const {
    news.ignore(m_setup.ignored);
    news.ignored.clear();
    if (news.findings.empty() && news.success.empty()) {
      return;
    }
    if (news.success.empty()) {
      news.success = tr("gpuready: the job goes on.");
    }
    news.failure = news.failure.empty() ? tr("gpuready: the job is still running, and has not been touched.")
                                        : news.failure;
    m_catalog.explain(news);
    // A progress bar may have left its line open.
    const std::string text = "\n" + report::render_terminal(news, {});
    {
      const std::lock_guard lock(m_shared.mutex);
      for (const std::string_view line : lines(text)) {
        if (!line.empty() && m_shared.own_lines.size() < k_most_own_lines) {
          m_shared.own_lines.push_back(std::string(line) + "\n");
        }
      }
    }
    os::write_all(STDERR_FILENO, text);
  }

  void review() {
    const NodeState node = own_state();
    note_gaps(node);
    std::optional<report::Finding> loss;
    {
      const std::lock_guard lock(m_shared.mutex);
      loss = m_shared.log.judge_loss(TrainingLog::Stage::running);
    }
    PublishedState published{node, m_peers, m_options.hang_after, os::steady_seconds()};
    if (loss) {
      published.findings.push_back(report::FindingRecord::of(*loss));
    }
    m_publisher.publish(published);
    if (loss && !std::exchange(m_has_told_loss, true)) {
      tell({.findings = {*loss}});
    }
    if (m_warner) {
      auto news = m_warner->update(m_sampler, m_setup.root, m_history);
      if (news && (node.index == 0 || news->findings.empty())) {
        tell(std::move(*news));
      }
    }
    if (node.is_stopping) {
      m_terminator.update(m_sampler.descendants());
    } else if (is_suspended()) {
      m_history.forget_stillness();
    } else if (!m_peers) {
      judge({{node}});
    } else if (published.time >= m_next_exchange) {
      m_next_exchange = published.time + m_peers->interval;
      exchange(node);
    }
  }

  // By Ctrl-Z, which this helper does not get.
  bool is_suspended() const {
    const auto root = process_status(m_setup.root);
    return root && root->state == RunState::stopped;
  }

  void note_gaps(const NodeState& node) {
    for (const RankState& rank : node.ranks) {
      // Just after its start, a process cannot be read yet.
      const std::string& reason = rank.process.why_unread;
      if (!reason.empty() && rank.process.state != RunState::ended &&
          has(m_unread_before, rank.process.pid)) {
        m_gaps.skip(causes_from_stacks(),
                    tr("the job's Python stacks were not read, so only what /proc shows was judged: {reason}",
                       reason));
      }
    }
    m_unread_before = mapped(node.ranks, [](const RankState& rank) {
      return rank.process.why_unread.empty() ? 0 : rank.process.pid;
    });
    m_lacks_unit_figures = node.gpus ? node.gpus->activity_seconds == 0 && node.gpus->mean_utilization > 50 &&
                                           m_history.training_seconds() > k_quick_start
                                     : m_lacks_unit_figures;
  }

  // Only the reporting node reads the others' files all the time.
  void exchange(const NodeState& node) {
    m_peers->write(node);
    const bool has_first_rank = node.ranks.empty()
                                    ? node.index == 0
                                    : any(node.ranks, [](const RankState& rank) { return rank.rank == 0; });
    if (!has_first_rank && m_history.longest_still() < m_options.hang_after / 3 && m_options.restarts == 0 &&
        m_options.on_hang == OnHang::report) {
      return;
    }
    const JobState job = m_peers->read_job(node);
    const bool must_follow = any(job.nodes, [&](const NodeState& other) {
      return (other.is_stopping && m_options.on_hang == OnHang::stop) ||
             (other.ending && other.ending->is_transient && m_options.restarts > 0);
    });
    if (must_follow) {
      tell({.success =
                tr("gpuready: ending the job here too, because it has failed or hung on another node.")});
      start_stopping();
    } else if (reporting_node(job) == node.index &&
               (has_first_rank || job.nodes.size() > 1 || has_heard_nobody())) {
      judge(job);
    }
  }

  // Without a shared folder, each node judges what it sees. But the others may just be late to start.
  bool has_heard_nobody() const { return os::steady_seconds() > m_setup.start + m_options.hang_after; }

  void judge(const JobState& job) {
    report::Report news;
    bool must_stop = false;
    {
      const std::lock_guard lock(m_shared.mutex);
      news = m_shared.journal.update(job, os::steady_seconds());
      must_stop = m_shared.journal.is_hung() && m_options.on_hang == OnHang::stop;
    }
    if (must_stop) {
      news.failure = tr("gpuready: ending the job, because of --on-hang stop.");
      for (report::Finding& finding : news.findings) {
        finding.values = ended_values(finding.values);
      }
    }
    tell(std::move(news));
    if (must_stop) {
      start_stopping();
    }
  }

  void start_stopping() {
    {
      const std::lock_guard lock(m_shared.mutex);
      m_shared.is_stopping = true;
    }
    // The others must know before they see this node's ranks end.
    if (m_peers) {
      m_peers->write(own_state());
    }
    m_terminator.update(m_sampler.descendants());
  }

  Ending own_ending(const WatchResult& result, const JobExit& exit) const {
    const std::lock_guard lock(m_shared.mutex);
    const report::Finding* root_cause = first(result.report.findings, [](const report::Finding& finding) {
      return finding.severity == report::Severity::error;
    });
    Ending ending{.failed = exit.status != 0 || result.was_stopped};
    if (root_cause != nullptr && ending.failed) {
      ending.is_transient = root_cause->id == cause::job_hung
                                ? !m_shared.journal.is_hung() || m_shared.journal.is_hang_transient()
                                : has(m_shared.knowledge.transient_causes, root_cause->id);
      ending.is_permanent = !ending.is_transient && root_cause->id != cause::job_cancelled;
    }
    // Someone wants the job to end, or its time is nearly up.
    if (exit.interruption != 0 || (m_warner && m_warner->is_due())) {
      ending = {.is_permanent = true};
    }
    ending.made_progress = made_progress(m_setup.attempt, m_shared.log.position(), m_history.has_saved(),
                                         m_history.training_seconds());
    return ending;
  }

  // Tells the other nodes of this one's end. If the job may be restarted, it waits for theirs.
  std::vector<Ending> share_ending(const Ending& ending) {
    if (!m_peers) {
      return {ending};
    }
    NodeState node = own_state();
    node.ending = ending;
    m_peers->write(node);
    JobState job = m_peers->read_job(node);
    const auto is_open = [&] {
      return any(job.nodes, [](const NodeState& one) { return !one.ending && !one.silent_seconds; }) &&
             !any(job.nodes, [](const NodeState& one) { return one.ending && one.ending->is_permanent; });
    };
    for (const double deadline = os::steady_seconds() + k_wait_for_peers;
         m_options.restarts > 0 && is_open() && os::steady_seconds() < deadline;
         job = m_peers->read_job(node)) {
      std::this_thread::sleep_for(os::Seconds(m_peers->interval / 2));
    }
    // Under --restarts, another node may still be reading.
    if (m_options.restarts == 0) {
      m_peers->remove_if_all_ended(job);
    }
    m_peers->remove_old_folders();
    return mapped(job.nodes, [](const NodeState& one) { return one.ending.value_or(Ending()); });
  }

  void finish() {
    std::unique_lock lock(m_shared.mutex);
    m_shared.changed.wait(lock, [&] { return m_shared.exit.has_value(); });
    WatchResult result = m_shared.conclusion();
    const JobExit exit = *m_shared.exit;
    result.next_attempt = {
        m_setup.attempt.number + 1,
        std::max(m_setup.attempt.furthest, m_shared.log.position().value_or(TrainingPosition()))};
    lock.unlock();
    Leftovers treatment = m_options.may_end_processes() ? Leftovers::ended : Leftovers::named;
    treatment = result.was_stopped ? Leftovers::all_ended : treatment;
    if (auto leftovers = handle_leftovers(m_sampler, m_terminator, treatment, m_host)) {
      result.report.add(std::move(*leftovers));
    }
    const std::vector<Ending> endings = share_ending(own_ending(result, exit));
    if (m_options.restarts > 0) {
      result.restart = decide_restart(endings, m_setup.attempt, m_options.restarts);
    }
    if (m_warner && (!m_peers || m_peers->index == 0)) {
      m_warner->add_outcome(result.report);
    }
    if (m_lacks_unit_figures) {
      m_gaps.skip({cause::tensor_cores_idle},
                  tr("the driver does not say how busy this GPU's tensor cores are"));
    }
    result.report.merge(m_gaps);
    if (auto section = m_history.time_spent().section()) {
      result.report.sections.push_back(std::move(*section));
    }
    if (auto chart = m_history.time_spent().chart()) {
      result.charts.push_back(std::move(*chart));
    }
    lock.lock();
    m_shared.result = std::move(result);
    m_shared.changed.notify_all();
  }

  Shared& m_shared;
  const WatchSetup& m_setup;
  const LiveOptions& m_options;
  const catalog::Catalog& m_catalog;
  std::string m_host = os::MachineFiles().text("/proc/sys/kernel/hostname").value_or("");
  RankSampler m_sampler;
  History m_history;
  StatePublisher m_publisher;
  std::optional<PeerGroup> m_peers;
  double m_next_exchange = 0;
  std::optional<DeadlineWarner> m_warner;
  Terminator m_terminator;
  bool m_has_told_loss = false;
  std::vector<int> m_unread_before;
  bool m_lacks_unit_figures = false;
  report::Report m_gaps;
};

JobWatcher::JobWatcher(const WatchSetup& setup, const catalog::Catalog& catalog)
    : m_shared(std::make_shared<Shared>(setup, LiveKnowledge::load(catalog))) {
  const auto give_up = [shared = m_shared](const std::exception& error) {
    const std::lock_guard lock(shared->mutex);
    shared->why_unwatched = error.what();
    shared->changed.notify_all();
  };
  const auto watch = [shared = m_shared, give_up, &catalog] {
    try {
      Loop(*shared, catalog).run();
    } catch (const std::exception& error) {
      give_up(error);
    }
  };
  try {
    if (m_shared->why_unwatched.empty()) {
      std::thread(watch).detach();
    }
  } catch (const std::system_error& error) {
    give_up(error);
  }
}

std::string JobWatcher::add_output(std::string text) const {
  const std::lock_guard lock(m_shared->mutex);
  std::erase_if(m_shared->own_lines, [&](const std::string& line) {
    const std::size_t at = text.find(line);
    if (at != std::string::npos) {
      text.erase(at, line.size());
    }
    return at != std::string::npos;
  });
  if (!trim(text).empty()) {
    m_shared->log.add(text, os::steady_seconds() - m_shared->setup.start);
  }
  return text;
}

void JobWatcher::add_gpu_reading(const GpuReading& reading, bool came_with_job) const {
  const std::lock_guard lock(m_shared->mutex);
  m_shared->gpus.add(reading, came_with_job);
}

void JobWatcher::stop_judging() const {
  const std::lock_guard lock(m_shared->mutex);
  m_shared->has_job_ended = true;
  m_shared->changed.notify_all();
}

WatchResult JobWatcher::finish(const JobExit& exit, std::vector<report::Finding> explained,
                               const std::function<void()>& still_working) const {
  Shared& shared = *m_shared;
  std::unique_lock lock(shared.mutex);
  shared.exit = exit;
  shared.explained = std::move(explained);
  shared.changed.notify_all();
  const auto is_done = [&] { return shared.result || !shared.why_unwatched.empty(); };
  for (int left = shared.setup.options.may_end_processes() ? k_finish_timeout_if_ending : k_finish_timeout;
       left > 0 && !shared.changed.wait_for(lock, os::Seconds(1), is_done); --left) {
    still_working();
  }
  if (shared.result) {
    return *shared.result;
  }
  WatchResult result = shared.conclusion();
  result.report.skip({cause::job_hung, cause::ranks_left_running},
                     shared.why_unwatched.empty()
                         ? tr("reading the job's processes did not finish")
                         : tr("the job's processes were not watched: {reason}", shared.why_unwatched));
  return result;
}

}  // namespace gpuready::monitor
