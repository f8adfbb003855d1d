#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "os/files.h"
#include "os/variables.h"

namespace gpuready::os {

using Seconds = std::chrono::duration<double>;

// Seconds on the monotonic clock, which all processes share.
inline double steady_seconds() {
  return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct Command {
  enum class Errors { captured, also_shown };

  Strings words;
  VariableChanges variables;
  std::optional<Seconds> timeout;
  Errors errors = Errors::captured;
};

struct ProcessResult {
  int status = 0;  // 128 + N after signal N
  bool timed_out = false;
  std::string output;
  std::string errors;

  bool succeeded() const { return status == 0 && !timed_out; }
};

// A detached process has a session of its own and is not our child, so its Process is empty.
enum class Lifetime { ends_with_parent, outlives_parent, detached };

// A child process: another program, or a fork of this one for work that may hang or crash. The destructor
// kills it. No other thread may be running at a fork, and an exception in a fork ends it with status 1.
class Process {
public:
  // Captures the program's standard output and error. Its input is /dev/null.
  static Result<Process> start(const Command& command);
  // A worker writes its output to the descriptor that `task` gets, which stays open across exec(). Its
  // standard output and error go to log(). It has a process group of its own, which is killed with it.
  static Result<Process> fork_worker(const std::function<void(int)>& task, const VariableChanges& variables);
  // A worker whose output is the return value of `function`.
  static Result<Process> fork_function(const std::function<std::string()>& function, Seconds timeout);
  // A helper has `name` in ps, blocks all signals, and keeps only `descriptors` open. Standard streams that
  // are not among them become /dev/null. Nothing is captured. The result is empty if fork fails.
  static Process fork_helper(const std::string& name, const std::vector<int>& descriptors,
                             const std::function<void()>& task,
                             Lifetime lifetime = Lifetime::ends_with_parent);
  // Returns when one of them has output to read, or after 50 ms.
  static void wait_for_any(const std::vector<const Process*>& processes);

  Process() = default;
  Process(Process&& other) noexcept { *this = std::move(other); }
  Process& operator=(Process&& other) noexcept;
  ~Process();
  explicit operator bool() const { return m_id > 0; }

  // Reads the output until the process ends or times out.
  ProcessResult wait();
  // The complete lines of output that have arrived. Never blocks.
  Strings take_lines();
  const std::string& log() const { return m_errors.text; }
  // Nothing while it runs; 128 + N after signal N.
  std::optional<int> status() const;
  void kill() const;

private:
  struct Options {
    Lifetime lifetime = Lifetime::ends_with_parent;
    bool has_own_group = false;
    // How long the destructor waits after SIGKILL. A process that is stuck in the kernel cannot die.
    Seconds kill_timeout{0.2};
    std::optional<double> deadline;  // in steady_seconds()
  };

  // What the child has written to one pipe. Beyond `limit`, only the start and the end are kept.
  struct Capture {
    Descriptor pipe;
    bool is_echoed = false;  // to our standard error
    std::size_t limit = 16U << 20;
    std::string text;

    void read_available();
  };

  pid_t m_id = 0;
  Options m_options;
  Capture m_output;
  Capture m_errors;
};

// Fails only when the program cannot be started.
Result<ProcessResult> run_command(const Command& command);

// Replaces this process with a program. Returns only if that fails, with the reason.
std::error_code exec(Strings words);

// From now on, SIGINT, SIGTERM, SIGHUP and SIGPIPE do not end this process, so that it can clean up.
// Process::wait() sends SIGTERM to its child instead.
void defer_interruptions();
// The deferred signal that has arrived, or 0.
int interruption();

}  // namespace gpuready::os
