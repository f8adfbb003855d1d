// The job must get each signal exactly once. It stays in our process group, so a signal for the group
// (Ctrl-C, timeout, a scheduler) reaches it directly, and one for this process alone must be forwarded. The
// kernel does not say which kind a signal is. So we ask a helper in the same group whether it got it too.
#include "monitor/job/job_supervisor.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "monitor/stacks/memory_access.h"
#include "os/terminal.h"
#include "os/this_process.h"
#include "os/variables.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

sigset_t signal_set(int signal) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  return signals;
}

bool is_termination_signal(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

// The signal helper. For each signal number on the socket, it replies with that number if it got the signal.
void report_group_signals(int socket) {
  // A scheduler signals a job's processes one by one, so the signal may come a little later.
  constexpr timespec k_timeout{0, 30'000'000};
  for (char signal = 0; read(socket, &signal, 1) == 1;) {
    const sigset_t wanted = signal_set(signal);
    const char reply = sigtimedwait(&wanted, nullptr, &k_timeout) == signal ? signal : '\0';
    send(socket, &reply, 1, MSG_NOSIGNAL);
  }
}

void raise_unblocked(int signal) {
  const sigset_t one = signal_set(signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &one, nullptr);
  sigprocmask(SIG_BLOCK, &one, nullptr);
}

}  // namespace

BlockedSignals::BlockedSignals() {
  sigset_t handled;
  sigfillset(&handled);
  // These stop the whole group when a background job touches the terminal.
  sigdelset(&handled, SIGTTIN);
  sigdelset(&handled, SIGTTOU);
  sigprocmask(SIG_BLOCK, &handled, &original_mask);
  const struct sigaction default_action {};
  sigaction(SIGCHLD, &default_action, &original_child_action);
  arrivals = os::above_standard_streams(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
}

JobSupervisor::JobSupervisor(JobOutput& output, const BlockedSignals& signals)
    : m_signals(signals), m_output(output) {
  os::Pipe socket = os::Pipe::open_socket_pair();
  m_signal_helper = os::Process::fork_helper("job-signals", {socket.write_end.number()},
                                             [&] { report_group_signals(socket.write_end.number()); });
  m_helper_socket = std::move(socket.read_end);
}

JobSupervisor::~JobSupervisor() {
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

void JobSupervisor::exec_job(const Strings& command, const os::VariableChanges& variables) const noexcept {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    dup2(m_output.job_descriptor(stream), stream);
  }
  os::change_variables(variables);
  sigaction(SIGCHLD, &m_signals.original_child_action, nullptr);
  sigprocmask(SIG_SETMASK, &m_signals.original_mask, nullptr);
  const std::error_code error = os::exec(command);
  const bool absent = error == std::errc::no_such_file_or_directory;
  const std::string reason = absent ? tr("command not found") : error.message();
  os::print_to_stderr(fmt::format("gpuready: {}: {}", command.front(), reason));
  _exit(absent ? 127 : 126);
}

int JobSupervisor::next_signal() const {
  signalfd_siginfo received{};
  return read(m_signals.arrivals.number(), &received, sizeof received) > 0
             ? static_cast<int>(received.ssi_signo)
             : 0;
}

bool JobSupervisor::was_sent_to_group(int signal) const {
  const char request = static_cast<char>(signal);
  const int socket = m_helper_socket.number();
  return send(socket, &request, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1 && os::wait_for_input(socket, 2) &&
         os::read_some(socket).ends_with(request) && getpgid(m_job) == getpgrp();
}

void JobSupervisor::forward_signal(int signal) {
  const bool delivered = was_sent_to_group(signal);
  bool resized = false;
  for (const OutputRelay& relay : m_output.relays()) {
    resized |= signal == SIGWINCH && relay.copy_window_size();
  }
  if (resized && delivered) {
    // Signal again: the job may have read the size before its pseudo-terminal had the new one.
    kill(0, signal);
  } else if (!delivered) {
    kill(m_job, signal);
  }
  if (signal == SIGTSTP || signal == SIGCONT) {
    m_suspending = signal == SIGTSTP;
  }
}

// The shell takes the terminal back when this process stops. So after SIGTSTP it stops only if the job does,
// and waits a moment for the job's last output to be relayed.
void JobSupervisor::suspend_with_job() {
  siginfo_t stopped{};
  if (m_suspending && waitid(P_PID, m_job, &stopped, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
      stopped.si_pid != 0 && !os::wait_for_input(m_signals.arrivals.number(), 0.03)) {
    m_suspending = false;
    raise_unblocked(SIGTSTP);
  }
}

bool JobSupervisor::has_job_ended() {
  // The job's orphans are our children too, and must not stay as zombies.
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (child == m_job && !m_wait_status) {
      m_wait_status = status;
    }
  }
  return m_wait_status.has_value();
}

void JobSupervisor::poll_events(int milliseconds, int other) {
  std::vector<OutputRelay>& relays = m_output.relays();
  std::vector<pollfd> waiting = mapped(relays, [](const OutputRelay& relay) {
    return pollfd{relay.control_socket(), POLLIN, 0};
  });
  waiting.push_back({m_signals.arrivals.number(), POLLIN, 0});
  waiting.push_back({other, POLLIN, 0});
  waiting.push_back({m_memory_requests.number(), POLLIN, 0});
  poll(waiting.data(), waiting.size(), milliseconds);
  if (waiting.back().revents != 0 && !answer_memory_request(m_memory_requests.number())) {
    m_memory_requests.close();
  }
  for (std::size_t i = 0; i < relays.size(); ++i) {
    if (waiting[i].revents != 0) {
      relays[i].handle_message([&] { return has_job_ended(); });
    }
  }
}

void JobSupervisor::run(const Strings& command, const os::VariableChanges& variables) {
  // A rank whose launcher has died then stays our descendant, so it can still be found and read.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  m_job = m_signals.arrivals ? fork() : -1;
  // If fork fails, exec the job in this process.
  if (m_job <= 0) {
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    exec_job(command, variables);
  }
  m_output.close_job_descriptors();
  do {
    poll_events(-1);
    while (const int signal = next_signal()) {
      if (is_termination_signal(signal)) {
        m_exit.interruption = signal;
      }
      if (signal != SIGCHLD && !m_wait_status) {
        forward_signal(signal);
      }
    }
    suspend_with_job();
  } while (!has_job_ended());
  m_exit.time = os::steady_seconds();
}

bool JobSupervisor::must_stop_waiting() {
  if (const int signal = next_signal(); is_termination_signal(signal) && m_stop_signal == 0) {
    m_stop_signal = signal;
    m_stop_deadline = os::steady_seconds() + 1;
  }
  return m_stop_signal != 0 && os::steady_seconds() > m_stop_deadline;
}

JobExit JobSupervisor::finish() {
  m_output.ask_to_drain();
  while (!all(m_output.relays(), [](const OutputRelay& relay) { return relay.is_drained(); })) {
    if (must_stop_waiting()) {
      return {128 + m_stop_signal, m_stop_signal, m_stop_signal, m_exit.time};
    }
    poll_events(100);
  }
  const int status = m_wait_status.value_or(0);
  m_exit.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  if (status == 0 && any(m_output.relays(), [](const OutputRelay& relay) { return relay.lost_output(); })) {
    m_exit.signal = SIGPIPE;
  }
  m_exit.status = m_exit.signal != 0 ? 128 + m_exit.signal : WEXITSTATUS(status);
  return m_exit;
}

void JobSupervisor::wait_for_close(int descriptor, double seconds) {
  const double deadline = os::steady_seconds() + seconds;
  while (!os::wait_for_input(descriptor, 0) && !must_stop_waiting() && os::steady_seconds() < deadline) {
    poll_events(100, descriptor);
    has_job_ended();
  }
}

bool JobSupervisor::was_interrupted() {
  while (os::wait_for_input(m_signals.arrivals.number(), 0)) {
    must_stop_waiting();
  }
  return m_exit.interruption != 0 || m_stop_signal != 0;
}

int exit_like(const JobExit& exit) {
  if (exit.signal != 0) {
    os::disable_core_dumps();
    std::signal(exit.signal, SIG_DFL);
    raise_unblocked(exit.signal);
  }
  return exit.status;
}

}  // namespace gpuready::monitor
