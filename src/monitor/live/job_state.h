#pragma once

#include <optional>
#include <string>
#include <vector>

#include "util/fields.h"
#include "util/text.h"

// What the samples of a running job add up to. The verdicts are functions of this alone. It is sent as JSON
// to other nodes and to `inspect`, so it holds durations and never the time of one machine's clock.
namespace gpuready::monitor {

// What a thread waits for, and the work that it is in. data/live/stacks.toml has the signs of each.
GPUREADY_ENUM(Wait, none, joining, collective, backward, gpu, workers, lock, child, network, thread, message,
              sleep, keyboard, serving, empty_loop)
GPUREADY_ENUM(Task, none, loading, downloading, saving, compiling, tokenising, importing)
GPUREADY_ENUM(RunState, running, sleeping, in_kernel, stopped, ended)
// Whether a process that stays at one place shows any sign of life. One that polls wakes up and does next to
// nothing. One that spins uses its CPU, but neither new memory nor files.
GPUREADY_ENUM(Effort, idle, polling, spinning, working)

// Where a rank stands if the others are late.
constexpr bool is_wait_for_ranks(Wait wait) {
  return wait == Wait::joining || wait == Wait::collective || wait == Wait::backward || wait == Wait::gpu;
}

struct Frame {
  std::string file;
  int line = 0;
  std::string function;
  bool own = false;  // in the user's own code
  GPUREADY_FIELDS(file, line, function, own)

  bool operator==(const Frame&) const = default;
};

// The innermost frame of the user's own code.
struct Place {
  Frame frame;
  std::string source;
  double seconds = 0;
  GPUREADY_FIELDS(frame, source, seconds)
};

struct ProcessState {
  int pid = 0;
  RunState state = RunState::running;
  Wait wait = Wait::none;
  Task task = Task::none;
  std::vector<Frame> stack;  // innermost first
  std::optional<Place> place;
  bool is_under_rank_condition = false;
  std::string kernel_wait;
  std::string why_unread;
  // Since its stack or its variables last changed.
  double still_seconds = 0;
  GPUREADY_FIELDS(pid, state, wait, task, stack, place, is_under_rank_condition, kernel_wait, why_unread,
                  still_seconds)
};

// Time in one kind of wait. A few long waits are pauses, and do not show that the job is slow.
struct WaitTime {
  double seconds = 0;
  double pause_seconds = 0;
  int count = 0;
  GPUREADY_FIELDS(seconds, pause_seconds, count)
};

// How a rank spent the last few minutes of training.
struct Profile {
  double seconds = 0;
  WaitTime for_ranks;  // or for its GPU
  WaitTime for_data;
  WaitTime blocked;           // off the CPU for any other reason
  double chore_seconds = 0;   // saving, compiling and importing
  double queued_seconds = 0;  // ready to run, with no CPU free
  bool has_workers = false;
  // Longest first. Waits for ranks are left out.
  std::vector<Place> places;
  std::vector<Place> data_places;
  GPUREADY_FIELDS(seconds, for_ranks, for_data, blocked, chore_seconds, queued_seconds, has_workers, places,
                  data_places)
};

struct RankState {
  int rank = 0;
  std::string host;
  ProcessState process;
  // The loader's worker or other child that it waits for.
  std::optional<ProcessState> worker;
  Effort effort = Effort::idle;
  double bytes_per_second = 0;
  bool uses_cuda = false;
  // How often it was seen to come to its present line.
  int visits = 0;
  Profile profile;
  GPUREADY_FIELDS(rank, host, process, worker, effort, bytes_per_second, uses_cuda, visits, profile)
};

// Of the GPUs that only this job uses.
struct GpuActivity {
  int count = 0;
  // Those of the least busy GPU, in percent.
  double utilization = 0;
  double mean_utilization = 0;
  // Whether any is reading or writing its memory. A kernel that waits for another rank does not.
  bool is_computing = false;
  // How much of the time its units were active, in percent, and for how long that has been measured.
  double fp32_activity = 0;
  double tensor_activity = 0;
  double activity_seconds = 0;
  GPUREADY_FIELDS(count, utilization, mean_utilization, is_computing, fp32_activity, tensor_activity,
                  activity_seconds)
};

struct CpuUse {
  double allowed = 0;
  bool is_confined = false;  // the machine has more
  double seconds = 0;
  double used = 0;  // CPUs, on average
  // Of the time in which the ranks and their workers were ready to run.
  double queued_share = 0;
  int processes = 0;
  GPUREADY_FIELDS(allowed, is_confined, seconds, used, queued_share, processes)
};

// What a node knows about starting the job again, once its part has ended.
struct Ending {
  bool failed = false;
  bool is_transient = false;
  bool is_permanent = false;
  bool made_progress = false;
  GPUREADY_FIELDS(failed, is_transient, is_permanent, made_progress)
};

// What one `gpuready run` sees. Usually that is one machine's part of the job.
struct NodeState {
  int index = 0;
  std::string host;
  std::vector<RankState> ranks;
  std::optional<int> world_size;
  std::optional<int> local_size;
  std::optional<GpuActivity> gpus;
  CpuUse cpus;
  // Nothing if there has been none.
  std::optional<double> seconds_since_output;
  std::optional<double> seconds_since_step;
  bool is_stopping = false;
  std::optional<Ending> ending;
  // Set by the reader, if the node no longer reports.
  std::optional<double> silent_seconds;
  GPUREADY_FIELDS(index, host, ranks, world_size, local_size, gpus, cpus, seconds_since_output,
                  seconds_since_step, is_stopping, ending, silent_seconds)
};

struct JobState {
  std::vector<NodeState> nodes;
  int expected_nodes = 1;
  GPUREADY_FIELDS(nodes, expected_nodes)

  // In the order of their numbers.
  std::vector<const RankState*> ranks() const;
};

}  // namespace gpuready::monitor
