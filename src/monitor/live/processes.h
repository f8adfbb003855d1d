#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "monitor/live/job_state.h"

// What /proc says about processes. Yama restricts none of it.
namespace gpuready::monitor {

struct ProcessStatus {
  int pid = 0;
  int parent = 0;
  std::string name;
  RunState state = RunState::running;
  std::int64_t started = 0;  // in clock ticks since boot
  double cpu_seconds = 0;    // with the children that it has waited for
  std::int64_t page_faults = 0;
  std::int64_t image = 0;  // changes at exec
};

// Of a process's main thread.
struct SchedulerTimes {
  double running = 0;
  double queued = 0;
};

using Variables = std::map<std::string, std::string>;

std::optional<ProcessStatus> process_status(int pid);
// The CPU time and page faults are those of that thread alone.
std::optional<ProcessStatus> main_thread_status(int pid);
// Whether that same process, and not a later one with its id, has not ended.
bool is_alive(const ProcessStatus& process);
// Nothing if the kernel does not count them.
std::optional<SchedulerTimes> scheduler_times(int pid);
std::int64_t bytes_read_and_written(int pid);
// The function of the kernel in which it sleeps, or empty.
std::string kernel_wait_of(int pid);
// As they were at exec. Nothing if they may not be read.
std::optional<Variables> variables_of(int pid);
Strings arguments_of(int pid);
bool has_python_program(int pid);
bool has_mapped(int pid, std::string_view part_of_path);
bool has_cuda_context(int pid);
bool catches_signal(int pid, int signal);
std::vector<int> all_process_ids();
// Nearest first.
std::vector<int> ancestors_of(int pid);
// How many CPUs these processes may use together, by their affinity and their cgroup's quota.
double allowed_cpus(const std::vector<int>& pids);

// Follows a process and its descendants. A scan reads only the processes that are new or in the tree.
class ProcessTree {
public:
  explicit ProcessTree(int root) : m_root(root) {}

  // Parents come before their children. Ended processes and the helpers of `gpuready run` are left out.
  std::vector<ProcessStatus> scan();

private:
  int m_root;
  std::set<int> m_others;
  std::map<int, std::int64_t> m_members;  // with their start times
};

}  // namespace gpuready::monitor
