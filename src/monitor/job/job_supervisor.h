#pragma once

#include <csignal>

#include "monitor/job/job_output.h"
#include "os/process.h"

namespace gpuready::monitor {

// It is sent to the observer as raw bytes.
struct JobExit {
  int status = 0;  // 128 + N after signal N
  int signal = 0;
  int interruption = 0;  // the signal with which someone asked the job to stop, or 0
  double time = 0;       // in os::steady_seconds()
};

// Blocks this process's signals for good, and keeps the state that a job must get in its place.
struct BlockedSignals {
  BlockedSignals();

  sigset_t original_mask{};
  struct sigaction original_child_action {};
  os::Descriptor arrivals;  // a signalfd
};

// Runs a command as if this process were not there: same input, terminal, process group and signals.
class JobSupervisor {
public:
  JobSupervisor(JobOutput& output, const BlockedSignals& signals);
  JobSupervisor(const JobSupervisor&) = delete;
  ~JobSupervisor();

  // While this process waits, it opens the memory of the job's processes for the other end of `socket`.
  void serve_memory_requests(os::Descriptor socket) { m_memory_requests = std::move(socket); }
  // Returns when the job has ended. If exec fails, the status is 126 or 127, as in a shell.
  void run(const Strings& command, const os::VariableChanges& variables);
  // Returns when the job's output has been relayed. If our buffers hid a closed pipe from a job that then
  // succeeded, the result is the SIGPIPE that it would have had without them.
  JobExit finish();
  // Waits until the other end of a socket is closed. A termination signal shortens the wait to one second.
  void wait_for_close(int descriptor, double seconds);
  // Whether someone has asked the job to stop, or this process after it.
  bool was_interrupted();

private:
  [[noreturn]] void exec_job(const Strings& command, const os::VariableChanges& variables) const noexcept;
  int next_signal() const;
  bool was_sent_to_group(int signal) const;
  void forward_signal(int signal);
  void suspend_with_job();
  bool has_job_ended();
  bool must_stop_waiting();
  // Waits for a signal, a message or `other`, and handles the message.
  void poll_events(int milliseconds, int other = -1);

  const BlockedSignals& m_signals;
  JobOutput& m_output;
  os::Descriptor m_memory_requests;
  os::Descriptor m_helper_socket;
  os::Process m_signal_helper;
  pid_t m_job = 0;
  std::optional<int> m_wait_status;
  JobExit m_exit;
  bool m_suspending = false;
  // A termination signal that arrived after the job had ended.
  int m_stop_signal = 0;
  double m_stop_deadline = 0;
};

// Returns the job's status, or ends this process by the signal that ended the job.
int exit_like(const JobExit& exit);

}  // namespace gpuready::monitor
