#include "monitor/live/processes.h"

#include <sched.h>
#include <unistd.h>

#include "os/files.h"
#include "util/paths.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

std::string process_file(int pid, std::string_view name) {
  return os::read_bytes(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

RunState run_state(char letter) {
  switch (letter) {
    case 'R':
      return RunState::running;
    case 'D':
      return RunState::in_kernel;
    case 'T':
    case 't':
      return RunState::stopped;
    case 'Z':
    case 'X':
      return RunState::ended;
    default:
      return RunState::sleeping;
  }
}

std::optional<ProcessStatus> parse_status(int pid, std::string_view text) {
  const std::size_t open = text.find('(');
  const std::size_t close = text.rfind(')');
  if (open == std::string_view::npos || close == std::string_view::npos) {
    return std::nullopt;
  }
  const auto fields = words(text.substr(close + 1));
  // By its number in proc(5).
  const auto field = [&](std::size_t number) {
    return number - 3 < fields.size() ? parse_integer(fields[number - 3]).value_or(0) : 0;
  };
  const auto ticks = static_cast<double>(field(14) + field(15) + field(16) + field(17));
  return ProcessStatus{.pid = pid,
                       .parent = static_cast<int>(field(4)),
                       .name = std::string(text.substr(open + 1, close - open - 1)),
                       .state = run_state(fields.empty() ? 'X' : fields[0][0]),
                       .started = field(22),
                       .cpu_seconds = ticks / static_cast<double>(sysconf(_SC_CLK_TCK)),
                       .page_faults = field(10) + field(12),
                       .image = field(28) ^ field(50)};
}

// The tightest quota on the process's cgroup and those above it, in CPUs, for either version of cgroups.
std::optional<double> cpu_quota(int pid) {
  std::optional<double> tightest;
  const auto read = [](const std::string& path) { return os::read_bytes(path).value_or(""); };
  const std::string groups = process_file(pid, "cgroup");
  for (const std::string_view line : lines(groups)) {
    const auto [controllers, group] = split_once(split_once(line, ":").second, ":");
    for (std::string folder = normal_path(fmt::format("/{}", group));
         controllers.empty() || has(split(controllers, ','), "cpu"); folder = parent_of(folder)) {
      const std::string old = fmt::format("/sys/fs/cgroup/cpu{}/cpu.cfs_", folder);
      const std::string text = controllers.empty() ? read(fmt::format("/sys/fs/cgroup{}/cpu.max", folder))
                                                   : read(old + "quota_us") + read(old + "period_us");
      const auto numbers = mapped(words(text), [](std::string_view word) {
        return static_cast<double>(parse_integer(word).value_or(0));
      });
      if (numbers.size() == 2 && numbers[0] > 0 && numbers[1] > 0) {
        tightest = std::min(tightest.value_or(numbers[0]), numbers[0] / numbers[1]);
      }
      if (folder == "/") {
        break;
      }
    }
  }
  return tightest;
}

// A helper is a fork of its parent, under a name of its own.
bool is_run_helper(const ProcessStatus& process) {
  const auto program = [](int pid) { return os::link_target(fmt::format("/proc/{}/exe", pid)); };
  return (process.name.starts_with("job-") || process.name == "gpu-sampler") &&
         program(process.pid) == program(process.parent);
}

}  // namespace

std::optional<ProcessStatus> process_status(int pid) {
  return parse_status(pid, process_file(pid, "stat"));
}

std::optional<ProcessStatus> main_thread_status(int pid) {
  return parse_status(pid, process_file(pid, fmt::format("task/{}/stat", pid)));
}

bool is_alive(const ProcessStatus& process) {
  const auto now = process_status(process.pid);
  return now && now->started == process.started && now->state != RunState::ended;
}

std::optional<SchedulerTimes> scheduler_times(int pid) {
  const std::string text = process_file(pid, "schedstat");
  const auto seconds = mapped(words(text), [](std::string_view nanoseconds) {
    return static_cast<double>(parse_integer(nanoseconds).value_or(0)) / 1e9;
  });
  if (seconds.size() < 2 || seconds[0] == 0) {
    return std::nullopt;
  }
  return SchedulerTimes{seconds[0], seconds[1]};
}

std::int64_t bytes_read_and_written(int pid) {
  const std::string text = process_file(pid, "io");
  return parse_integer(text_between(text, "rchar: ", "\n")).value_or(0) +
         parse_integer(text_between(text, "wchar: ", "\n")).value_or(0);
}

std::string kernel_wait_of(int pid) {
  const std::string text = process_file(pid, "wchan");
  // The compiler adds suffixes such as ".constprop.0".
  return text == "0" ? "" : std::string(split_once(text, ".").first);
}

std::optional<Variables> variables_of(int pid) {
  const auto text = os::read_bytes(fmt::format("/proc/{}/environ", pid));
  if (!text) {
    return std::nullopt;
  }
  Variables variables;
  for (const std::string_view entry : split(*text, '\0')) {
    variables.emplace(split_once(entry, "="));
  }
  return variables;
}

Strings arguments_of(int pid) {
  const std::string text = process_file(pid, "cmdline");
  Strings arguments = mapped(split(text, '\0'), [](std::string_view word) { return std::string(word); });
  std::erase(arguments, "");
  return arguments;
}

bool has_python_program(int pid) {
  auto program = os::link_target(fmt::format("/proc/{}/exe", pid));
  if (!program) {
    program = split(process_file(pid, "cmdline"), '\0').front();
  }
  return file_name(*program).starts_with("python");
}

bool has_mapped(int pid, std::string_view part_of_path) {
  return contains(process_file(pid, "maps"), part_of_path);
}

// Importing torch already loads the driver's library. Only a context starts this thread.
bool has_cuda_context(int pid) {
  return any(os::names_in(fmt::format("/proc/{}/task", pid)), [&](const std::string& thread) {
    return process_file(pid, fmt::format("task/{}/comm", thread)).starts_with("cuda-EvtHandlr");
  });
}

bool catches_signal(int pid, int signal) {
  const std::string text = process_file(pid, "status");
  const std::string_view mask = trim(text_between(text, "SigCgt:", "\n"));
  const std::size_t digit = (signal - 1) / 4;
  return digit < mask.size() &&
         (parse_integer(mask.substr(mask.size() - 1 - digit, 1), 16).value_or(0) >> (signal - 1) % 4 & 1) !=
             0;
}

std::vector<int> all_process_ids() {
  std::vector<int> pids;
  for (const std::string& name : os::names_in("/proc")) {
    if (const auto pid = parse_integer(name)) {
      pids.push_back(static_cast<int>(*pid));
    }
  }
  std::sort(pids.begin(), pids.end());
  return pids;
}

std::vector<int> ancestors_of(int pid) {
  std::vector<int> found;
  for (auto status = process_status(pid); status && status->parent > 0 && found.size() < 256;
       status = process_status(status->parent)) {
    found.push_back(status->parent);
  }
  return found;
}

double allowed_cpus(const std::vector<int>& pids) {
  cpu_set_t together{};
  for (const int pid : pids) {
    if (cpu_set_t own{}; sched_getaffinity(pid, sizeof own, &own) == 0) {
      CPU_OR(&together, &together, &own);
    }
  }
  const double count = CPU_COUNT(&together);
  return pids.empty() ? 0 : std::min(count, cpu_quota(pids.front()).value_or(count));
}

std::vector<ProcessStatus> ProcessTree::scan() {
  std::set<int> others;
  std::multimap<int, ProcessStatus> by_parent;
  std::vector<ProcessStatus> found;
  std::vector<ProcessStatus> earlier_members;
  for (const int pid : all_process_ids()) {
    if (m_others.contains(pid)) {
      others.insert(pid);
    } else if (auto status = process_status(pid); status && pid == m_root) {
      found.push_back(std::move(*status));
    } else if (status) {
      if (const auto* started = find_mapped(m_members, pid);
          started != nullptr && *started == status->started) {
        earlier_members.push_back(*status);
      }
      by_parent.emplace(status->parent, std::move(*status));
    }
  }
  std::size_t next = 0;
  const auto add_descendants = [&] {
    for (; next < found.size(); ++next) {
      const auto [begin, end] = by_parent.equal_range(found[next].pid);
      for (auto child = begin; child != end; ++child) {
        if (!is_run_helper(child->second)) {
          found.push_back(child->second);
        }
      }
      by_parent.erase(begin, end);
    }
  };
  add_descendants();
  // A process whose parent has ended is still the job's.
  for (const ProcessStatus& member : earlier_members) {
    if (!is_run_helper(member) &&
        !any(found, [&](const ProcessStatus& known) { return known.pid == member.pid; })) {
      std::erase_if(by_parent, [&](const auto& entry) { return entry.second.pid == member.pid; });
      found.push_back(member);
      add_descendants();
    }
  }
  // If its parent ended during this scan, a process may yet turn out to be in the tree.
  for (const auto& [parent, process] : by_parent) {
    if (parent == 0 || others.contains(parent) || os::exists(fmt::format("/proc/{}", parent))) {
      others.insert(process.pid);
    }
  }
  m_others = std::move(others);
  std::erase_if(found, [](const ProcessStatus& process) { return process.state == RunState::ended; });
  m_members.clear();
  for (const ProcessStatus& process : found) {
    m_members[process.pid] = process.started;
  }
  return found;
}

}  // namespace gpuready::monitor
