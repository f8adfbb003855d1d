#include "monitor/live/rank_sampler.h"

#include <unistd.h>

#include "os/process.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

// Just after exec, libpython is not loaded yet.
constexpr int k_most_attach_attempts = 20;
constexpr std::size_t k_most_cached_lines = 4096;
constexpr std::size_t k_most_workers = 64;

bool waits_for_processes(const Activity& activity) {
  return activity.wait == Wait::workers || activity.wait == Wait::child;
}

}  // namespace

RankSampler::RankSampler(int root, const LiveKnowledge& knowledge, MemoryOpener open_memory, std::string port)
    : m_root(root),
      m_knowledge(knowledge),
      m_open_memory(std::move(open_memory)),
      m_port(std::move(port)),
      m_tree(root),
      m_classifier(knowledge) {}

void RankSampler::identify(Process& process) const {
  const int pid = process.status.pid;
  ProcessFacts& facts = process.facts;
  facts.pid = pid;
  facts.parent = process.status.parent;
  if (process.scans == 0) {
    const Strings arguments = arguments_of(pid);
    facts.is_known_launcher = m_knowledge.is_launcher(arguments);
    // multiprocessing's tracker runs none of the user's code.
    facts.is_worker = contains(join(arguments, " "), "from multiprocessing.resource_tracker");
    facts.is_python = !facts.is_worker && has_python_program(pid);
    facts.variables = variables_of(pid);
    if (facts.variables) {
      facts.is_worker |= !m_port.empty() && mapped_or(*facts.variables, "MASTER_PORT") != m_port;
      std::erase_if(*facts.variables, [&](const auto& entry) {
        return !has(m_knowledge.rank_variables, entry.first) &&
               !has(m_knowledge.size_variables, entry.first) &&
               !has(m_knowledge.local_size_variables, entry.first);
      });
    }
  } else if (process.scans == 1 && !facts.is_python && !facts.is_worker) {
    facts.is_python = has_mapped(pid, "/libpython3");
  }
  ++process.scans;
}

void RankSampler::scan() {
  std::map<int, Process> known = std::exchange(m_processes, {});
  std::vector<ProcessFacts*> facts;
  for (ProcessStatus& status : m_tree.scan()) {
    Process* old = find_mapped(known, status.pid);
    const bool is_same = old != nullptr && old->status.started == status.started &&
                         (old->status.image == status.image || status.image <= 1);
    Process& process = m_processes[status.pid] = is_same ? std::move(*old) : Process();
    // A process that has lost its parent is not a new rank.
    process.facts.is_worker |= is_same && process.status.parent != status.parent &&
                               !process.facts.launched_as &&
                               !any(m_ranks, [&](const RankRole& rank) { return rank.pid == status.pid; });
    process.status = std::move(status);
    identify(process);
    facts.push_back(&process.facts);
  }
  m_ranks = assign_ranks(facts, m_knowledge);
  for (const RankRole& rank : m_ranks) {
    Process& process = m_processes.at(rank.pid);
    process.uses_cuda = process.uses_cuda || has_cuda_context(rank.pid);
  }
  m_has_new_scan = true;
}

std::vector<ProcessStatus> RankSampler::descendants() const {
  std::vector<ProcessStatus> found;
  for (const auto& [pid, process] : m_processes) {
    if (pid != m_root) {
      found.push_back(process.status);
    }
  }
  return found;
}

std::vector<int> RankSampler::processes_of(const RankRole& rank) const {
  std::vector<int> found{rank.pid};
  for (std::size_t i = 0; i < found.size() && found.size() <= m_processes.size(); ++i) {
    for (const auto& [pid, process] : m_processes) {
      if (process.status.parent == found[i] && !process.facts.launched_as) {
        found.push_back(pid);
      }
    }
  }
  return found;
}

void RankSampler::attach(Process& process) {
  const int pid = process.status.pid;
  ++process.attempts;
  auto memory = m_open_memory(pid);
  if (!memory) {
    process.last.why_unread = memory.error().reason;
    process.attempts = memory.error().is_final ? k_most_attach_attempts : 0;
    return;
  }
  auto reader = m_runtimes.find(pid, memory->number()).and_then([&](const PythonRuntime& runtime) {
    return StackReader::attach(std::move(*memory), runtime, m_knowledge.python);
  });
  process.last.why_unread = reader ? "" : reader.error().message;
  if (reader) {
    process.reader = std::move(*reader);
  }
}

SourceLine RankSampler::source_line(int pid, const std::string& file, int line) {
  if (m_source_lines.size() > k_most_cached_lines) {
    m_source_lines.clear();
  }
  const auto [entry, is_new] = m_source_lines.try_emplace({file, line});
  if (is_new && file == "<string>") {
    const Strings arguments = arguments_of(pid);
    const auto flag = std::find(arguments.begin(), arguments.end(), "-c");
    entry->second = find_source_line(arguments.end() - flag > 1 ? flag[1] : "", line);
  } else if (is_new) {
    const std::string path = fmt::format("/proc/{}/{}/{}", pid, file.starts_with('/') ? "root" : "cwd", file);
    entry->second = find_source_line(os::read_bytes(path).value_or(""), line);
  }
  return entry->second;
}

std::optional<Activity> RankSampler::read_activity(Process& process) {
  const auto classify = [&](const PythonStack& stack) {
    return m_classifier.classify(stack, process.last.kernel_wait, [&](const std::string& file, int line) {
      return source_line(process.status.pid, file, line);
    });
  };
  const auto main_stack = process.reader->main_thread();
  if (!main_stack) {
    return std::nullopt;
  }
  Activity activity = classify(*main_stack);
  // The main thread may have handed its work to another: by a join, or in backward(), where torch runs the
  // hooks in threads that Python did not start.
  const bool joins = activity.wait == Wait::thread;
  process.follows_thread = joins || (activity.wait == Wait::backward && process.uses_cuda);
  if (!process.follows_thread) {
    return activity;
  }
  std::optional<Activity> inner;
  for (const PythonStack& other : process.reader->other_threads()) {
    const bool is_from_python = other.front().function->name == "_bootstrap";
    if (is_from_python == joins && m_classifier.has_own_code(other) &&
        (!inner || inner->wait == Wait::sleep)) {
      PythonStack whole = *main_stack;
      append(whole, other);
      inner = classify(whole);
    }
  }
  return inner ? inner : activity;
}

const ProcessSample& RankSampler::sample_process(Process& process) {
  ProcessSample& sample = process.last;
  const int pid = sample.pid = process.status.pid;
  if (process.facts.is_python && !process.reader && process.attempts < k_most_attach_attempts) {
    attach(process);
    process.running_seconds.reset();
  }
  const double start = os::steady_seconds();
  const auto status = main_thread_status(pid);
  const auto times = scheduler_times(pid);
  const RunState before = std::exchange(sample.state, status ? status->state : RunState::ended);
  const auto running = times ? std::optional(times->running) : std::nullopt;
  const bool is_first = !process.running_seconds;
  sample.has_run = std::exchange(process.running_seconds, running) != running || !running ||
                   sample.state == RunState::running;
  const bool is_unchanged = !is_first && !sample.has_run && before == sample.state && !process.follows_thread;
  if (sample.activity && (is_unchanged || sample.state == RunState::ended)) {
    return sample;
  }
  sample.kernel_wait = sample.state == RunState::running ? "" : kernel_wait_of(pid);
  std::optional<Activity> activity;
  if (process.reader) {
    activity = read_activity(process);
    m_reading_seconds += os::steady_seconds() - start;
    ++m_readings;
  }
  if (!process.reader || (!activity && !sample.activity)) {
    // Without a stack, any sleep that has ended counts as progress.
    activity = m_classifier.classify({}, sample.kernel_wait, {});
    const bool has_woken = sample.has_run && sample.state != RunState::running;
    activity->fingerprint = (sample.activity ? sample.activity->fingerprint : 0) + (has_woken ? 1 : 0);
  }
  if (activity) {
    const bool is_training = activity->task == Task::loading || activity->wait == Wait::collective ||
                             activity->wait == Wait::joining || activity->wait == Wait::backward;
    process.facts.is_worker |= activity->is_loader_worker;
    process.facts.trains |= activity->is_spawned_rank || (is_training && !activity->is_loader_worker);
    sample.activity = std::make_shared<const Activity>(std::move(*activity));
  }
  return sample;
}

Counters RankSampler::counters_of(const RankRole& rank) const {
  Counters counters;
  if (const auto thread = main_thread_status(rank.pid)) {
    counters.page_faults = static_cast<double>(thread->page_faults);
  }
  for (const int pid : processes_of(rank)) {
    const SchedulerTimes times = scheduler_times(pid).value_or(SchedulerTimes());
    if (pid == rank.pid) {
      counters.own_cpu_seconds = times.running;
      counters.own_queued_seconds = times.queued;
    }
    counters.cpu_seconds += m_processes.at(pid).status.cpu_seconds;
    counters.bytes += static_cast<double>(bytes_read_and_written(pid));
    counters.running_seconds += times.running;
    counters.queued_seconds += times.queued;
    ++counters.processes;
  }
  return counters;
}

JobSample RankSampler::sample() {
  const bool has_new_scan = std::exchange(m_has_new_scan, false);
  JobSample job{.time = os::steady_seconds()};
  for (const RankRole& role : m_ranks) {
    Process& process = m_processes.at(role.pid);
    RankSample rank{role.rank, role.is_launched, process.uses_cuda, sample_process(process)};
    // Ranks that no variable marks are found by their stacks.
    const bool seeks_ranks = has_new_scan && !role.is_launched && !process.facts.trains;
    const bool waits = waits_for_processes(*rank.process.activity);
    for (const int pid : waits || seeks_ranks ? processes_of(role) : std::vector<int>()) {
      Process& child = m_processes.at(pid);
      if (pid != role.pid && child.facts.is_python && rank.workers.size() < k_most_workers) {
        rank.workers.push_back(sample_process(child));
      }
    }
    if (!waits) {
      rank.workers.clear();
    }
    if (has_new_scan) {
      rank.counters = counters_of(role);
    }
    const Variables variables = process.facts.variables.value_or(Variables());
    job.world_size = std::max(job.world_size, first_number(variables, m_knowledge.size_variables));
    job.local_size = std::max(job.local_size, first_number(variables, m_knowledge.local_size_variables));
    job.ranks.push_back(std::move(rank));
  }
  if (has_new_scan) {
    m_allowed_cpus = allowed_cpus(mapped(m_ranks, std::mem_fn(&RankRole::pid)));
  }
  static const auto machine_cpus = static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
  job.allowed_cpus = m_allowed_cpus;
  job.machine_cpus = machine_cpus;
  return job;
}

std::optional<double> RankSampler::seconds_for_stack() const {
  return m_readings > 0 ? std::optional(m_reading_seconds / m_readings) : std::nullopt;
}

}  // namespace gpuready::monitor
