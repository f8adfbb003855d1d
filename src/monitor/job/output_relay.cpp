#include "monitor/job/output_relay.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "os/terminal.h"
#include "os/variables.h"

namespace gpuready::monitor {
namespace {

// The standby is a shell, so that it survives when every gpuready process is killed.
void exec_standby(const OutputRoute& route, int socket) {
  const std::array<int, 4> originals{socket, route.destination, route.buffer.read_end.number(),
                                     route.source.number()};
  constexpr std::array<int, 4> k_numbers{STDIN_FILENO, STDOUT_FILENO, 3, 4};
  std::array<int, 4> moved{};
  for (std::size_t i = 0; i < moved.size(); ++i) {
    moved[i] = fcntl(originals[i], F_DUPFD_CLOEXEC, k_numbers.back() + 1);
  }
  for (std::size_t i = 0; i < moved.size(); ++i) {
    dup2(moved[i], k_numbers[i]);
  }
  for (int number = 1; number < NSIG; ++number) {
    std::signal(number, number == SIGCHLD ? SIG_DFL : SIG_IGN);
  }
  const std::string path = "PATH=/usr/bin:/bin:" + os::variable("PATH").value_or("/");
  const std::array<const char*, 2> variables{path.c_str(), nullptr};
  std::ignore = chdir("/");
  // untranslated: shell code
  execle("/bin/sh", "sh", "-c", "exec 2>/dev/null; read -r line || { cat <&3 && exec cat <&4; }",
         "job-standby", nullptr, variables.data());
}

bool can_tee(const os::Pipe& empty, int other) {
  return tee(empty.read_end.number(), other, 1, SPLICE_F_NONBLOCK) < 0 && errno == EAGAIN;
}

}  // namespace

std::optional<OutputRelay> OutputRelay::open(int stream, os::Descriptor copy) {
  os::Pipe ends = os::is_terminal(stream) ? os::Pipe::open_pty_like(stream) : os::Pipe::open();
  OutputRelay relay;
  relay.m_route = {stream, std::move(ends.read_end), os::Pipe::open()};
  if (!ends.write_end || !relay.m_route.source || !can_tee(relay.m_route.buffer, copy.number())) {
    return std::nullopt;
  }
  if (termios modes{}; tcgetattr(ends.write_end.number(), &modes) == 0) {
    relay.m_route.terminal_modes = modes;
  }
  if (const int size = fcntl(stream, F_GETPIPE_SZ); size > 0) {
    relay.m_capacity = size;
  }
  os::make_nonblocking(copy.number());
  relay.m_job_descriptor = std::move(ends.write_end);
  relay.m_copy = std::move(copy);
  relay.start_standby();
  relay.start_pump();
  return relay.m_pump ? std::optional(std::move(relay)) : std::nullopt;
}

void OutputRelay::start_standby() {
  os::Pipe sockets = os::Pipe::open_socket_pair();
  os::Process::fork_helper(
      "job-standby",
      {sockets.read_end.number(), m_route.destination, m_route.buffer.read_end.number(),
       m_route.source.number()},
      [&] { exec_standby(m_route, sockets.read_end.number()); }, os::Lifetime::detached);
  m_route.standby = std::move(sockets.write_end);
}

void OutputRelay::start_pump() {
  os::Pipe control = os::Pipe::open_socket_pair();
  const std::vector<int> kept{
      control.write_end.number(),       m_copy.number(),          m_route.destination,
      m_route.source.number(),          m_route.standby.number(), m_route.buffer.read_end.number(),
      m_route.buffer.write_end.number()};
  const auto pump = [&] { pump_output(std::move(m_route), std::move(control.write_end), std::move(m_copy)); };
  m_pump = os::Process();
  if (control.read_end) {
    m_pump = os::Process::fork_helper("job-output", kept, pump, os::Lifetime::outlives_parent);
  }
  m_control = m_pump ? std::move(control.read_end) : os::Descriptor();
}

bool OutputRelay::copy_window_size() const {
  winsize size{};
  winsize old{};
  return ioctl(m_route.destination, TIOCGWINSZ, &size) == 0 &&
         ioctl(m_route.source.number(), TIOCGWINSZ, &old) == 0 &&
         ioctl(m_route.source.number(), TIOCSWINSZ, &size) == 0 &&
         (size.ws_col != old.ws_col || size.ws_row != old.ws_row);
}

std::size_t OutputRelay::undelivered_bytes() const {
  return os::unread_bytes(m_route.source.number()) + os::unread_bytes(m_route.buffer.read_end.number());
}

void OutputRelay::handle_message(const std::function<bool()>& job_has_ended) {
  const std::string message = os::read_some(m_control.number());
  if (message.empty()) {  // The pump has died.
    start_pump();
    if (m_draining) {
      ask_to_drain();
    }
    if (m_pump) {
      return;
    }
  } else if (message.front() == static_cast<char>(PumpMessage::closed)) {
    // Wait for the standby to exit: the job gets no SIGPIPE while that holds the source open.
    if (!m_draining) {
      os::wait_for_input(m_route.standby.number(), 1);
    }
    // Without the relay, output that fits in the destination would have been written without an error.
    m_lost_output = job_has_ended() && undelivered_bytes() > 0 &&
                    undelivered_bytes() + os::unread_bytes(m_route.destination) > m_capacity;
    // The reader must see the end of the stream when the job closes it, not when we exit.
    if (m_route.destination == STDOUT_FILENO) {
      os::discard_stream(STDOUT_FILENO);
    }
  }
  m_route = OutputRoute();
  m_control.close();
  m_copy.close();
}

void OutputRelay::ask_to_drain() {
  // The job may have filled our pipes as well as the destination. Enlarge the destination to hold it all, or
  // a caller that reads only after our exit would deadlock.
  constexpr int k_enlarged_size = 256 << 10;
  if (const int size = fcntl(m_route.destination, F_GETPIPE_SZ);
      size > 0 && size < k_enlarged_size &&
      (undelivered_bytes() > 0 || os::unread_bytes(m_route.destination) > 0)) {
    fcntl(m_route.destination, F_SETPIPE_SZ, k_enlarged_size);
  }
  m_draining = true;
  const PumpMessage message = PumpMessage::drain;
  send(m_control.number(), &message, 1, MSG_NOSIGNAL);
}

}  // namespace gpuready::monitor
