#include "monitor/job/output_relay.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "os/host.h"

namespace gpuready::monitor {
namespace {

// It runs none of our code, so that ending every gpuready process leaves it.
void become_standby(const OutputRoute& route, int line) {
  const std::array<int, 4> originals{line, route.destination, route.stage.reading.number(),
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
  execle("/bin/sh", "sh", "-c", "exec 2>/dev/null; read -r line || { cat <&3 && exec cat <&4; }",
         "job-standby", nullptr, variables.data());
}

bool can_tee(const os::PipeEnds& empty, int other) {
  return tee(empty.reading.number(), other, 1, SPLICE_F_NONBLOCK) < 0 && errno == EAGAIN;
}

}  // namespace

std::optional<OutputRelay> OutputRelay::open(int stream, os::Descriptor copy) {
  os::PipeEnds ends =
      os::is_terminal(stream) ? os::PipeEnds::open_terminal_like(stream) : os::PipeEnds::open();
  OutputRelay relay;
  relay.m_route = {stream, std::move(ends.reading), os::PipeEnds::open()};
  if (!ends.writing || !relay.m_route.source || !can_tee(relay.m_route.stage, copy.number())) {
    return std::nullopt;
  }
  if (termios modes{}; tcgetattr(ends.writing.number(), &modes) == 0) {
    relay.m_route.terminal_modes = modes;
  }
  if (const int size = fcntl(stream, F_GETPIPE_SZ); size > 0) {
    relay.m_capacity = size;
  }
  os::make_nonblocking(copy.number());
  relay.m_job_end = std::move(ends.writing);
  relay.m_copy = std::move(copy);
  relay.start_standby();
  relay.start_carrier();
  return relay.m_carrier ? std::optional(std::move(relay)) : std::nullopt;
}

void OutputRelay::start_standby() {
  os::PipeEnds line = os::PipeEnds::open_both_ways();
  os::Helper::start(
      "job-standby",
      {line.reading.number(), m_route.destination, m_route.stage.reading.number(), m_route.source.number()},
      [&] { become_standby(m_route, line.reading.number()); }, os::Helper::Life::detached);
  m_route.standby = std::move(line.writing);
}

void OutputRelay::start_carrier() {
  os::PipeEnds control = os::PipeEnds::open_both_ways();
  const std::vector<int> kept{control.writing.number(),      m_copy.number(),
                              m_route.destination,           m_route.source.number(),
                              m_route.standby.number(),      m_route.stage.reading.number(),
                              m_route.stage.writing.number()};
  const auto carry = [&] { carry_output(std::move(m_route), std::move(control.writing), std::move(m_copy)); };
  m_carrier = control.reading ? os::Helper::start("job-output", kept, carry, os::Helper::Life::outlives_us)
                              : os::Helper();
  m_control = m_carrier ? std::move(control.reading) : os::Descriptor();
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
  return os::unread_bytes(m_route.source.number()) + os::unread_bytes(m_route.stage.reading.number());
}

void OutputRelay::attend(const std::function<bool()>& job_has_ended) {
  const std::string notice = os::read_some(m_control.number());
  if (notice.empty()) {
    start_carrier();
    if (m_draining) {
      ask_to_drain();
    }
    if (m_carrier) {
      return;
    }
  } else if (notice.front() == static_cast<char>(CarrierMessage::closed)) {
    // The job's writes succeed for as long as the standby holds the source too.
    if (!m_draining) {
      os::wait_for_input(m_route.standby.number(), 1);
    }
    // Without us, the job would have waited for the reader only once the destination was full.
    m_lost_output = job_has_ended() && undelivered_bytes() > 0 &&
                    undelivered_bytes() + os::unread_bytes(m_route.destination) > m_capacity;
    // A reader that waits for the end of a job's output gets it when the job closes that.
    if (m_route.destination == STDOUT_FILENO) {
      os::discard_stream(STDOUT_FILENO);
    }
  }
  m_route = OutputRoute();
  m_control = os::Descriptor();
  m_copy = os::Descriptor();
}

void OutputRelay::ask_to_drain() {
  // The job has filled our pipes as well as the caller's. A caller that reads only after our exit needs room
  // in its own for all of that.
  constexpr int k_room = 256 << 10;
  if (const int size = fcntl(m_route.destination, F_GETPIPE_SZ);
      size > 0 && size < k_room && (undelivered_bytes() > 0 || os::unread_bytes(m_route.destination) > 0)) {
    fcntl(m_route.destination, F_SETPIPE_SZ, k_room);
  }
  m_draining = true;
  const CarrierMessage message = CarrierMessage::drain;
  send(m_control.number(), &message, 1, MSG_NOSIGNAL);
}

}  // namespace gpuready::monitor
