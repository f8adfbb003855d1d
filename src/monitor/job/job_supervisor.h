#pragma once

#include <csignal>

#include "monitor/job/job_output.h"
#include "os/process.h"

namespace gpuready::monitor {

struct JobExit {
  int status = 0;  // 128 + N after signal N
  int signal = 0;
  // The signal with which someone asked it to stop, or 0.
  int interruption = 0;
};

// Runs a command as if this process were not there: same input, terminal, process group and signals.
// From its creation on, this process takes signals only through it.
class JobSupervisor {
public:
  explicit JobSupervisor(JobOutput& output);

  // Returns when the job has ended. One that cannot be executed says why, and ends with a shell's 126 or 127.
  void run(const Strings& words, const os::VariableChanges& variables);
  // Returns when its output has been passed on. If the reader left too late for the job to notice, a job that
  // succeeded ends by the SIGPIPE that it would have had.
  JobExit finish();
  // Waits for input, or for the other end to be closed. A signal cuts the wait short.
  void linger(int descriptor, double seconds);

private:
  [[noreturn]] void become_job(const Strings& words, const os::VariableChanges& variables) const;
  int next_signal() const;
  bool reached_job_too(int signal) const;
  void pass_signal(int signal);
  void suspend_with_job();
  bool has_job_ended();
  bool must_stop_waiting();
  // Waits for a signal, or serves the relays.
  void attend(int milliseconds);

  sigset_t m_original_mask{};
  struct sigaction m_original_child_action {};
  os::Descriptor m_signals;
  JobOutput& m_output;
  os::Descriptor m_witness_line;
  os::Helper m_witness;
  pid_t m_job = 0;
  std::optional<int> m_wait_status;
  int m_interruption = 0;
  bool m_suspending = false;
  // Set by a signal that asks us to end after the job has ended.
  int m_stop_signal = 0;
  double m_stop_deadline = 0;
};

// Returns the job's status, or ends this process by the signal that ended the job.
int exit_like(const JobExit& exit);

}  // namespace gpuready::monitor
