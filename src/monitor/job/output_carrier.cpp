// Bytes are moved with splice(2) and only looked at with tee(2), so none is ever held in this process alone:
// if it is killed, its successor goes on at the right byte. A write of up to PIPE_BUF bytes lies within one
// of a pipe's buffers, and splice moves whole buffers, so such writes also stay whole among other writers.
#include "monitor/job/output_carrier.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <deque>

#include "monitor/job/terminal_mirror.h"

namespace gpuready::monitor {
namespace {

// Holds what a slow reader has not taken, and drops the oldest part of a flood.
class OutputCopy {
public:
  explicit OutputCopy(os::Descriptor pipe) : m_pipe(std::move(pipe)) {}

  bool is_open() const { return static_cast<bool>(m_pipe); }
  int waiting_descriptor() const { return m_backlog.empty() ? -1 : m_pipe.number(); }
  void end() { m_ended = true; }

  void add(std::string_view bytes) {
    constexpr std::size_t k_largest_backlog = 32U << 20;
    if (!m_pipe || m_ended || bytes.empty()) {
      return;
    }
    m_size += bytes.size();
    if (m_backlog.empty() || m_backlog.back().size() >= 4096) {
      m_backlog.emplace_back();
    }
    m_backlog.back() += bytes;
    while (m_size > k_largest_backlog) {
      m_size -= m_backlog.front().size();
      m_backlog.pop_front();
    }
  }

  void flush() {
    while (m_pipe && !m_backlog.empty()) {
      const ssize_t count = write(m_pipe.number(), m_backlog.front().data(), m_backlog.front().size());
      if (count < 0) {
        if (errno != EAGAIN) {
          m_pipe = os::Descriptor();
        }
        return;
      }
      m_size -= count;
      if (m_backlog.front().erase(0, count).empty()) {
        m_backlog.pop_front();
      }
    }
    if (m_ended) {
      m_pipe = os::Descriptor();
    }
  }

private:
  os::Descriptor m_pipe;
  std::deque<std::string> m_backlog;
  std::size_t m_size = 0;
  bool m_ended = false;
};

class Carrier {
public:
  Carrier(OutputRoute route, os::Descriptor control, os::Descriptor copy)
      : m_route(std::move(route)),
        m_control(std::move(control)),
        m_copy(std::move(copy)),
        m_to_pipe(fcntl(m_route.destination, F_GETPIPE_SZ) > 0) {
    if (m_route.terminal_modes) {
      m_terminal.emplace(m_route.source.number(), m_route.destination, *m_route.terminal_modes);
    }
  }

  void run() {
    while (m_route.source || m_copy.is_open()) {
      const bool staged = os::unread_bytes(m_route.stage.reading.number()) > 0;
      std::array<pollfd, 4> waiting{{{m_route.source.number(), POLLIN, 0},
                                     {m_route.destination, 0, 0},
                                     {m_control.number(), POLLIN, 0},
                                     {m_copy.waiting_descriptor(), POLLOUT, 0}}};
      const int interval = m_terminal ? m_terminal->interval_milliseconds() : -1;
      poll(waiting.data(), waiting.size(), staged ? 0 : interval);
      if (waiting[1].revents != 0) {
        close_route();
      } else if (staged || waiting[0].revents != 0) {
        carry();
      } else if (m_terminal) {
        m_terminal->update();
      }
      if (waiting[2].revents != 0) {
        drain();
      }
      m_copy.flush();
    }
  }

private:
  enum class Taken { some, nothing, end };

  Taken take(double seconds) const {
    const int source = m_route.source.number();
    const int stage = m_route.stage.writing.number();
    pollfd room{stage, POLLOUT, 0};
    if (poll(&room, 1, 0) <= 0 || !os::wait_for_input(source, seconds)) {
      return Taken::nothing;
    }
    const std::size_t most = m_terminal ? PIPE_BUF : INT_MAX;
    ssize_t count = splice(source, nullptr, stage, nullptr, most, SPLICE_F_NONBLOCK);
    // Some kernels cannot splice a terminal.
    if (count < 0 && errno == EINVAL) {
      std::array<char, PIPE_BUF> buffer{};
      count = read(source, buffer.data(), buffer.size());
      count = count > 0 ? write(stage, buffer.data(), count) : count;
    }
    if (count > 0) {
      return Taken::some;
    }
    return count < 0 && (errno == EAGAIN || errno == EINTR) ? Taken::nothing : Taken::end;
  }

  std::string staged_bytes() const {
    const bool any =
        tee(m_route.stage.reading.number(), m_scratch.writing.number(), 65536, SPLICE_F_NONBLOCK) > 0;
    return any ? os::read_some(m_scratch.reading.number()) : "";
  }

  // Returns the number of bytes carried.
  std::size_t carry() {
    const Taken taken = take(0);
    std::string bytes = staged_bytes();
    // A terminal or a socket keeps even a long write whole, so the rest of a line is given a moment to come.
    while (!m_to_pipe && !bytes.empty() && !bytes.ends_with('\n') && take(0.01) == Taken::some) {
      bytes = staged_bytes();
    }
    if (const std::size_t last = bytes.rfind('\n'); !m_to_pipe && last != std::string::npos) {
      bytes.resize(last + 1);
    }
    if (m_terminal) {
      m_terminal->update();
    }
    m_copy.add(bytes);
    if (bytes.empty() ? taken == Taken::end : !deliver(bytes)) {
      close_route();
    }
    return bytes.size();
  }

  void wait_for_room() const {
    pollfd writable{m_route.destination, POLLOUT, 0};
    poll(&writable, 1, -1);
  }

  // Each splice takes one of a pipe's 16 buffers, so a few short lines would fill a pipe that is not being
  // read. Those are written instead, and share a buffer. A kill just after such a write repeats it.
  bool would_waste_buffer(std::size_t size) const {
    if (!m_to_pipe || size > PIPE_BUF / 2) {
      return false;
    }
    wait_for_room();
    const std::size_t unread = os::unread_bytes(m_route.destination);
    return unread > 0 && poll(nullptr, 0, 1) == 0 && os::unread_bytes(m_route.destination) >= unread;
  }

  bool deliver(std::string_view bytes) const {
    const int stage = m_route.stage.reading.number();
    for (bool splices = !would_waste_buffer(bytes.size()); splices && !bytes.empty();) {
      const ssize_t count = splice(stage, nullptr, m_route.destination, nullptr, bytes.size(), 0);
      if (count > 0) {
        bytes.remove_prefix(count);
      } else if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
        wait_for_room();
      } else {
        splices = false;
      }
    }
    std::string discarded(bytes.size(), '\0');
    return bytes.empty() ||
           (os::write_all(m_route.destination, bytes) && read(stage, discarded.data(), discarded.size()) > 0);
  }

  // What the job left running in the background may write for ever, so this takes only what is there now.
  void drain() {
    constexpr std::size_t k_terminal_capacity = 128U << 10;
    std::size_t left = os::unread_bytes(m_route.stage.reading.number()) +
                       (m_terminal ? k_terminal_capacity : os::unread_bytes(m_route.source.number()));
    for (std::size_t count = 1; m_route.source && count > 0 && left > 0; left -= std::min(count, left)) {
      count = carry();
    }
    finish_with(CarrierMessage::drain);
  }

  void close_route() {
    if (m_terminal) {
      m_terminal->update();
      m_terminal.reset();
    }
    send(m_route.standby.number(), "\n", 1, MSG_NOSIGNAL);
    close(m_route.destination);
    m_route = OutputRoute();
    finish_with(CarrierMessage::closed);
  }

  void finish_with(CarrierMessage message) {
    send(m_control.number(), &message, 1, MSG_NOSIGNAL);
    m_control = os::Descriptor();
    m_copy.end();
  }

  OutputRoute m_route;
  os::Descriptor m_control;
  OutputCopy m_copy;
  bool m_to_pipe;
  os::PipeEnds m_scratch = os::PipeEnds::open();
  std::optional<TerminalMirror> m_terminal;
};

}  // namespace

void carry_output(OutputRoute route, os::Descriptor control, os::Descriptor copy) {
  Carrier(std::move(route), std::move(control), std::move(copy)).run();
}

}  // namespace gpuready::monitor
