#include "monitor/live/history.h"

#include <cmath>

#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

// After a longer gap, the whole job was probably suspended, and we with it.
constexpr double k_longest_counted_gap = 2;
constexpr double k_longest_usual_wait = 5;
constexpr double k_longest_effort_window = 30;
constexpr double k_cpu_fading_seconds = 120;
constexpr std::size_t k_most_stack_frames = 100;
constexpr std::size_t k_most_visited_places = 1024;

// Signs of work, for each second. Loggers and heartbeats stay below them.
constexpr double k_least_other_cpu = 0.1;
constexpr double k_least_page_faults = 20;
constexpr double k_least_bytes = 100'000;
constexpr double k_least_transferred_bytes = 500;

int tells_how_much(const ProcessSample& sample) {
  const Wait wait = sample.activity->wait;
  if (is_wait_for_ranks(wait)) {
    return 4;
  }
  if (sample.state != RunState::running) {
    return wait == Wait::none ? 2 : 3;
  }
  return wait == Wait::empty_loop ? 0 : 1;
}

std::pair<int, std::string> key_of(const Place& place) {
  return {place.frame.line, place.frame.file};
}

}  // namespace

bool StillTracker::add(const ProcessSample& sample, double seconds) {
  const Activity& now = *sample.activity;
  const bool is_same_call = has_sample() && now.fingerprint == activity().fingerprint;
  const bool is_stopped = sample.state == RunState::stopped;
  if (!is_same_call) {
    m_lines.clear();
  }
  const bool has_moved = m_lines.insert(now.last_line).second || is_stopped != (m_state == RunState::stopped);
  m_seconds = has_moved ? 0 : m_seconds + seconds;
  if (has_moved || tells_how_much(sample) >= tells_how_much(m_typical)) {
    m_typical = sample;
  }
  m_state = sample.state;
  return has_moved;
}

ProcessState StillTracker::state() const {
  const Activity& typical = activity();
  std::vector<Frame> stack = typical.stack;
  stack.resize(std::min(stack.size(), k_most_stack_frames));
  return {m_typical.pid,
          m_state,
          typical.wait,
          typical.task,
          std::move(stack),
          typical.place,
          typical.is_under_rank_condition,
          m_typical.kernel_wait,
          m_typical.why_unread,
          m_seconds};
}

void History::update_membership(const JobSample& sample) {
  const auto is_sampled = [&](int pid) {
    return any(sample.ranks, [&](const RankSample& rank) {
      return rank.process.pid == pid && rank.process.state != RunState::ended;
    });
  };
  const bool has_new_rank = any(sample.ranks, [&](const RankSample& rank) {
    return rank.process.state != RunState::ended && !m_ranks.contains(rank.process.pid);
  });
  // A rank that ended before another started belonged to an earlier command, or an earlier attempt.
  std::erase_if(m_ranks, [&](const auto& entry) {
    return !is_sampled(entry.first) && (has_new_rank || !entry.second.is_launched);
  });
  for (auto& [pid, rank] : m_ranks) {
    if (!is_sampled(pid) && !rank.ended_at) {
      rank.ended_at = sample.time;
    }
  }
  if (!sample.ranks.empty()) {
    m_world_size = sample.world_size;
    m_local_size = sample.local_size;
  }
}

void History::add_counters(Rank& rank, const Counters& counters) {
  if (!rank.intervals.empty()) {
    // A total drops when a process ends.
    const auto rise = [&](double Counters::*total) {
      return std::max(0.0, counters.*total - rank.intervals.back().counters.*total);
    };
    rank.profiler.add_queued(rise(&Counters::own_queued_seconds));
    if (m_counts_cpus) {
      m_cpu_seconds += rise(&Counters::cpu_seconds);
      m_running_seconds += rise(&Counters::running_seconds);
      m_queued_seconds += rise(&Counters::queued_seconds);
    }
  }
  rank.filling.counters = counters;
  rank.intervals.push_back(std::exchange(rank.filling, {}));
  if (rank.intervals.size() > 128) {
    rank.intervals.pop_front();
  }
}

void History::add_rank(Rank& rank, const RankSample& sample, double seconds, bool is_paused) {
  const Activity& activity = *sample.process.activity;
  rank.number = sample.rank;
  rank.is_launched = sample.is_launched;
  rank.uses_cuda = sample.uses_cuda;
  rank.ended_at.reset();
  if (rank.own.add(sample.process, seconds) && activity.place &&
      (rank.visits.size() < k_most_visited_places || rank.visits.contains(key_of(*activity.place)))) {
    int& visits = rank.visits[key_of(*activity.place)];
    visits = std::min(visits + 1, 1000);
  }
  std::map<int, StillTracker> workers;
  for (const ProcessSample& worker : sample.workers) {
    if (worker.state != RunState::ended) {
      (workers[worker.pid] = mapped_or(rank.workers, worker.pid)).add(worker, seconds);
    }
  }
  // A loader's wait wakes up now and then, and a sample may catch it outside.
  if (!workers.empty() || rank.own.seconds() == 0) {
    rank.workers = std::move(workers);
  }
  rank.filling.seconds += seconds;
  rank.filling.running_seconds += sample.process.state == RunState::running ? seconds : 0;
  rank.filling.has_run |= sample.process.has_run;
  if (sample.counters) {
    add_counters(rank, *sample.counters);
  }
  if (!activity.stack.empty()) {
    rank.profiler.add(sample, seconds, is_paused);
  }
  m_has_saved |= activity.task == Task::saving;
  m_time_spent.add(sample, m_last_time - m_start, seconds);
}

void History::add(const JobSample& sample) {
  const double seconds =
      std::min(sample.time - std::exchange(m_last_time, sample.time), k_longest_counted_gap);
  update_membership(sample);
  const bool is_paused = any(m_ranks, [](const auto& entry) { return entry.second.profiler.is_in_pause(); });
  bool trains = m_training_seconds > 0;
  // Starting, compiling and preparing data are meant to fill every CPU.
  m_counts_cpus = !sample.ranks.empty() && all(sample.ranks, [](const RankSample& rank) {
    const Activity& activity = *rank.process.activity;
    return activity.wait != Wait::child && activity.task != Task::importing &&
           activity.task != Task::compiling && activity.task != Task::tokenising;
  });
  for (const RankSample& rank : sample.ranks) {
    if (rank.process.state == RunState::ended) {
      continue;
    }
    const auto [entry, is_new] = m_ranks.try_emplace(rank.process.pid);
    if (is_new) {
      entry->second.profiler = Profiler(std::min(m_hang_after, k_longest_usual_wait));
    }
    add_rank(entry->second, rank, is_new ? 0 : seconds, is_paused);
    const Activity& activity = *rank.process.activity;
    trains |= activity.task == Task::loading ||
              (is_wait_for_ranks(activity.wait) && activity.wait != Wait::joining);
  }
  m_training_seconds += trains ? seconds : 0;
  if (m_counts_cpus) {
    const double fading = std::exp(-seconds / k_cpu_fading_seconds);
    m_cpus.seconds = m_cpus.seconds * fading + seconds;
    for (double* sum : {&m_cpu_seconds, &m_running_seconds, &m_queued_seconds}) {
      *sum *= fading;
    }
  }
  if (sample.allowed_cpus > 0) {
    m_cpus.allowed = sample.allowed_cpus;
    m_cpus.is_confined = sample.allowed_cpus < sample.machine_cpus;
  }
}

// By the later half of the time at this place, so that the work which led there does not count.
void History::judge_effort(const Rank& rank, RankState& state) const {
  const ProcessState& process = state.worker ? *state.worker : state.process;
  const double wanted = std::min((process.still_seconds > 1 ? process.still_seconds : m_hang_after) / 2,
                                 k_longest_effort_window);
  double seconds = 0;
  double running = 0;
  double waking = 0;
  auto start = rank.intervals.rbegin();
  for (; rank.intervals.rend() - start > 1 && seconds < wanted; ++start) {
    seconds += start->seconds;
    running += start->running_seconds;
    waking += start->has_run ? start->seconds : 0;
  }
  if (seconds == 0) {
    state.effort = Effort::working;
    return;
  }
  const auto rate = [&](double Counters::*total) {
    return (rank.intervals.back().counters.*total - start->counters.*total) / seconds;
  };
  state.bytes_per_second = rate(&Counters::bytes);
  // Where the kernel does not count a thread's own time, the samples do.
  const double own_cpu =
      start->counters.own_cpu_seconds > 0 ? rate(&Counters::own_cpu_seconds) : running / seconds;
  const bool transfers = process.wait == Wait::network || process.wait == Wait::child ||
                         process.task == Task::downloading || process.task == Task::saving;
  // What a socket receives is not counted as bytes, but it wakes the thread.
  const bool receives = state.process.wait == Wait::network && waking > 0.6 * seconds;
  // While a rank spins for its GPU, NCCL's own threads spin too.
  const bool others_only_spin =
      (rank.uses_cuda && running > 0.5 * seconds) || (state.worker && state.worker->wait == Wait::empty_loop);
  if ((rate(&Counters::cpu_seconds) - own_cpu > k_least_other_cpu && !others_only_spin) || receives ||
      rate(&Counters::page_faults) > k_least_page_faults ||
      state.bytes_per_second > (transfers ? k_least_transferred_bytes : k_least_bytes) ||
      (process.task == Task::saving && process.state == RunState::in_kernel)) {
    state.effort = Effort::working;
  } else if (own_cpu > k_least_other_cpu || running > 0.5 * seconds) {
    state.effort = Effort::spinning;
  } else {
    state.effort = waking > 0 ? Effort::polling : Effort::idle;
  }
}

NodeState History::state(const std::string& host) const {
  NodeState node{.host = host, .world_size = m_world_size, .local_size = m_local_size, .cpus = m_cpus};
  node.cpus.used = m_cpu_seconds / std::max(m_cpus.seconds, 1.0);
  node.cpus.queued_share = m_queued_seconds / std::max(m_queued_seconds + m_running_seconds, 1.0);
  for (const auto& [pid, rank] : m_ranks) {
    RankState state{
        .rank = rank.number, .host = host, .process = rank.own.state(), .uses_cuda = rank.uses_cuda};
    state.profile = rank.profiler.profile();
    const StillTracker* slowest = nullptr;
    const auto suspicion = [](const StillTracker& worker) {
      return std::tuple(worker.state().state == RunState::stopped, worker.activity().place.has_value(),
                        worker.seconds());
    };
    for (const auto& [worker_pid, worker] : rank.workers) {
      const bool matters =
          std::get<0>(suspicion(worker)) || (!worker.activity().is_idle_worker &&
                                             (worker.activity().place || worker.activity().is_loader_worker));
      if (matters && (slowest == nullptr || suspicion(worker) > suspicion(*slowest))) {
        slowest = &worker;
      }
    }
    if (slowest != nullptr) {
      state.worker = slowest->state();
    }
    judge_effort(rank, state);
    state.visits = state.process.place ? mapped_or(rank.visits, key_of(*state.process.place)) : 0;
    if (rank.ended_at) {
      state.process.state = RunState::ended;
      state.process.still_seconds = m_last_time - *rank.ended_at;
      state.worker.reset();
    } else if (!rank.intervals.empty()) {
      node.cpus.processes += rank.intervals.back().counters.processes;
    }
    node.ranks.push_back(std::move(state));
  }
  return node;
}

bool History::is_importing() const {
  return any(m_ranks, [](const auto& entry) {
    return !entry.second.ended_at && entry.second.own.activity().task == Task::importing;
  });
}

void History::forget_stillness() {
  for (auto& [pid, rank] : m_ranks) {
    rank.own.restart_clock();
  }
}

double History::longest_still() const {
  double longest = 0;
  for (const auto& [pid, rank] : m_ranks) {
    longest = std::max(longest, rank.ended_at ? 0 : rank.own.seconds());
  }
  return longest;
}

}  // namespace gpuready::monitor
