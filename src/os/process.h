#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "os/channels.h"

namespace gpuready::os {

using Seconds = std::chrono::duration<double>;
// A variable without a value is removed.
using VariableChanges = std::map<std::string, std::optional<std::string>>;

struct Command {
  enum class Errors { captured, also_shown };

  Strings words;
  VariableChanges variables;
  std::optional<Seconds> deadline;
  Errors errors = Errors::captured;
};

struct Completion {
  int status = 0;  // 128 + N after signal N
  bool timed_out = false;
  std::string output;
  std::string errors;

  bool succeeded() const { return status == 0 && !timed_out; }
};

// A child process whose output is being collected. One that is not waited for is killed.
class Child {
public:
  static Result<Child> start(const Command& command);
  // Runs `work` in a copy of this process, for calls that may hang or crash; its result is the output.
  // No other thread may be running.
  static Result<Child> fork_for(const std::function<std::string()>& work, Seconds deadline);

  Child(Child&& other) noexcept;
  ~Child();

  Completion wait();

private:
  explicit Child(std::optional<Seconds> deadline);
  bool overdue() const;
  void collect(Completion& completion);

  pid_t m_id = 0;
  Descriptor m_output;
  Descriptor m_errors;
  Command::Errors m_error_mode = Command::Errors::captured;
  std::optional<std::chrono::steady_clock::time_point> m_deadline;
};

// Fails only when the program cannot be started.
Result<Completion> run_command(const Command& command);

// From now on Ctrl-C, SIGTERM and SIGHUP end the running child and not this process, which can then clean up.
void defer_interruptions();
// The signal that arrived, or 0.
int interruption();

}  // namespace gpuready::os
