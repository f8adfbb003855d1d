// The job stays in our process group, so a signal for the group (Ctrl-C, timeout, a scheduler) reaches it by
// itself, and one for this process alone must be passed on. The two look alike from here. A witness process
// in the same group tells them apart, so that the job gets each signal exactly once.
#include "monitor/job/job_supervisor.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "os/children.h"
#include "os/host.h"
#include "util/ranges.h"

namespace gpuready::monitor {
namespace {

sigset_t only(int signal) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  return signals;
}

bool asks_to_end(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

// Answers, for each signal number that it is sent, whether it has received that signal too.
void bear_witness(int line) {
  // A scheduler signals a job's processes one by one.
  constexpr timespec k_patience{0, 30'000'000};
  for (char signal = 0; read(line, &signal, 1) == 1;) {
    const sigset_t wanted = only(signal);
    const char answer = sigtimedwait(&wanted, nullptr, &k_patience) == signal ? signal : '\0';
    send(line, &answer, 1, MSG_NOSIGNAL);
  }
}

void suffer(int signal) {
  const sigset_t one = only(signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &one, nullptr);
  sigprocmask(SIG_BLOCK, &one, nullptr);
}

}  // namespace

JobSupervisor::JobSupervisor(JobOutput& output) : m_output(output) {
  sigset_t taken;
  sigfillset(&taken);
  // These stop the whole group when a background job touches the terminal.
  sigdelset(&taken, SIGTTIN);
  sigdelset(&taken, SIGTTOU);
  sigprocmask(SIG_BLOCK, &taken, &m_original_mask);
  const struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &m_original_child_action);
  m_signals = os::above_standard_streams(os::Descriptor(signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK)));
  os::PipeEnds line = os::PipeEnds::open_both_ways();
  m_witness =
      os::Helper::start("job-signals", {line.writing.number()}, [&] { bear_witness(line.writing.number()); });
  m_witness_line = std::move(line.reading);
}

void JobSupervisor::become_job(const Strings& words, const os::VariableChanges& variables) const {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    dup2(m_output.job_end(stream), stream);
  }
  os::change_variables(variables);
  sigaction(SIGCHLD, &m_original_child_action, nullptr);
  sigprocmask(SIG_SETMASK, &m_original_mask, nullptr);
  const std::error_code error = os::become(words);
  const bool absent = error == std::errc::no_such_file_or_directory;
  os::print_progress(
      fmt::format("gpuready: {}: {}", words.front(), absent ? "command not found" : error.message()));
  _exit(absent ? 127 : 126);
}

int JobSupervisor::next_signal() const {
  signalfd_siginfo received{};
  return read(m_signals.number(), &received, sizeof received) > 0 ? static_cast<int>(received.ssi_signo) : 0;
}

bool JobSupervisor::reached_job_too(int signal) const {
  const char question = static_cast<char>(signal);
  const int line = m_witness_line.number();
  return send(line, &question, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1 && os::wait_for_input(line, 2) &&
         os::read_some(line).ends_with(question) && getpgid(m_job) == getpgrp();
}

void JobSupervisor::pass_signal(int signal) {
  m_interruption = asks_to_end(signal) ? signal : m_interruption;
  const bool delivered = reached_job_too(signal);
  bool resized = false;
  for (const OutputRelay& relay : m_output.relays()) {
    resized = (signal == SIGWINCH && relay.copy_window_size()) || resized;
  }
  if (resized && delivered) {
    // The job may have asked for the size before its own terminal had the new one.
    kill(0, signal);
  } else if (!delivered) {
    kill(m_job, signal);
  }
  if (signal == SIGTSTP || signal == SIGCONT) {
    m_suspending = signal == SIGTSTP;
  }
}

// The shell takes the terminal back when this process stops. So it stops only if the job does, and after a
// moment in which the job's last output gets through.
void JobSupervisor::suspend_with_job() {
  siginfo_t stopped{};
  if (m_suspending && waitid(P_PID, m_job, &stopped, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
      stopped.si_pid != 0 && !os::wait_for_input(m_signals.number(), 0.03)) {
    m_suspending = false;
    suffer(SIGTSTP);
  }
}

bool JobSupervisor::has_job_ended() {
  if (int status = 0; !m_wait_status && waitpid(m_job, &status, WNOHANG) == m_job) {
    m_wait_status = status;
  }
  return m_wait_status.has_value();
}

void JobSupervisor::attend(int milliseconds) {
  std::vector<OutputRelay>& relays = m_output.relays();
  std::vector<pollfd> waiting = mapped(relays, [](const OutputRelay& relay) {
    return pollfd{relay.notices(), POLLIN, 0};
  });
  waiting.push_back({m_signals.number(), POLLIN, 0});
  poll(waiting.data(), waiting.size(), milliseconds);
  for (std::size_t i = 0; i < relays.size(); ++i) {
    if (waiting[i].revents != 0) {
      relays[i].attend([&] { return has_job_ended(); });
    }
  }
}

void JobSupervisor::run(const Strings& words, const os::VariableChanges& variables) {
  m_job = m_signals ? fork() : -1;
  // If fork fails, exec the job in this process.
  if (m_job <= 0) {
    become_job(words, variables);
  }
  m_output.release_job_ends();
  do {
    attend(-1);
    while (const int signal = next_signal()) {
      if (signal != SIGCHLD && !m_wait_status) {
        pass_signal(signal);
      } else if (asks_to_end(signal)) {
        m_interruption = signal;
      }
    }
    suspend_with_job();
  } while (!has_job_ended());
}

bool JobSupervisor::must_stop_waiting() {
  if (const int signal = next_signal(); asks_to_end(signal) && m_stop_signal == 0) {
    m_stop_signal = signal;
    m_stop_deadline = os::steady_seconds() + 1;
  }
  return m_stop_signal != 0 && os::steady_seconds() > m_stop_deadline;
}

JobExit JobSupervisor::finish() {
  m_output.ask_to_drain();
  while (!all(m_output.relays(), [](const OutputRelay& relay) { return relay.is_drained(); })) {
    if (must_stop_waiting()) {
      return {128 + m_stop_signal, m_stop_signal, m_stop_signal};
    }
    attend(100);
  }
  const int status = m_wait_status.value_or(0);
  int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  if (status == 0 && any(m_output.relays(), [](const OutputRelay& relay) { return relay.lost_output(); })) {
    signal = SIGPIPE;
  }
  return {signal != 0 ? 128 + signal : WEXITSTATUS(status), signal, m_interruption};
}

void JobSupervisor::linger(int descriptor, double seconds) {
  const double deadline = os::steady_seconds() + seconds;
  while (!os::wait_for_input(descriptor, 0.1) && !must_stop_waiting() && os::steady_seconds() < deadline) {
  }
}

int exit_like(const JobExit& exit) {
  if (exit.signal != 0) {
    os::forbid_core_files();
    std::signal(exit.signal, SIG_DFL);
    suffer(exit.signal);
  }
  return exit.status;
}

}  // namespace gpuready::monitor
