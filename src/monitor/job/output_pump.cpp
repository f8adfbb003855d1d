// The job's output must survive if this process is killed. So bytes are moved with splice(2) and copied with
// tee(2), and never exist only in our memory: the next pump continues at the right byte. A write of up to
// PIPE_BUF bytes lies in one of a pipe's slots, and splice moves whole slots, so such writes stay atomic.
#include "monitor/job/output_pump.h"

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

// The observer's copy of the output. If the observer is too slow, the oldest part is dropped.
class OutputCopy {
public:
  explicit OutputCopy(os::Descriptor pipe) : m_pipe(std::move(pipe)) {}

  bool is_open() const { return static_cast<bool>(m_pipe); }
  int waiting_descriptor() const { return m_backlog.empty() ? -1 : m_pipe.number(); }
  void end() { m_ended = true; }

  void add(std::string_view bytes) {
    constexpr std::size_t k_max_backlog = 32U << 20;
    if (!m_pipe || m_ended || bytes.empty()) {
      return;
    }
    m_size += bytes.size();
    if (m_backlog.empty() || m_backlog.back().size() >= 4096) {
      m_backlog.emplace_back();
    }
    m_backlog.back() += bytes;
    while (m_size > k_max_backlog) {
      m_size -= m_backlog.front().size();
      m_backlog.pop_front();
    }
  }

  void flush() {
    while (m_pipe && !m_backlog.empty()) {
      const ssize_t count = write(m_pipe.number(), m_backlog.front().data(), m_backlog.front().size());
      if (count < 0) {
        if (errno != EAGAIN) {
          m_pipe.close();
        }
        return;
      }
      m_size -= count;
      if (m_backlog.front().erase(0, count).empty()) {
        m_backlog.pop_front();
      }
    }
    if (m_ended) {
      m_pipe.close();
    }
  }

private:
  os::Descriptor m_pipe;
  std::deque<std::string> m_backlog;
  std::size_t m_size = 0;
  bool m_ended = false;
};

class OutputPump {
public:
  OutputPump(OutputRoute route, os::Descriptor control, os::Descriptor copy)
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
      const bool is_buffered = os::unread_bytes(m_route.buffer.read_end.number()) > 0;
      std::array<pollfd, 4> waiting{{{m_route.source.number(), POLLIN, 0},
                                     {m_route.destination, 0, 0},
                                     {m_control.number(), POLLIN, 0},
                                     {m_copy.waiting_descriptor(), POLLOUT, 0}}};
      const int interval = m_terminal ? m_terminal->interval_milliseconds() : -1;
      poll(waiting.data(), waiting.size(), is_buffered ? 0 : interval);
      if (waiting[1].revents != 0) {
        close_route();
      } else if (is_buffered || waiting[0].revents != 0) {
        pump();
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
  enum class Fill { added, nothing, end };

  Fill fill_buffer(double seconds) const {
    const int source = m_route.source.number();
    const int buffer = m_route.buffer.write_end.number();
    pollfd room{buffer, POLLOUT, 0};
    if (poll(&room, 1, 0) <= 0 || !os::wait_for_input(source, seconds)) {
      return Fill::nothing;
    }
    const std::size_t limit = m_terminal ? PIPE_BUF : INT_MAX;
    ssize_t count = splice(source, nullptr, buffer, nullptr, limit, SPLICE_F_NONBLOCK);
    // Some kernels cannot splice a terminal.
    if (count < 0 && errno == EINVAL) {
      std::array<char, PIPE_BUF> bytes{};
      count = read(source, bytes.data(), bytes.size());
      if (count > 0) {
        count = write(buffer, bytes.data(), count);
      }
    }
    if (count > 0) {
      return Fill::added;
    }
    return count < 0 && (errno == EAGAIN || errno == EINTR) ? Fill::nothing : Fill::end;
  }

  std::string peek_buffer() const {
    const bool has_bytes =
        tee(m_route.buffer.read_end.number(), m_scratch.write_end.number(), 65536, SPLICE_F_NONBLOCK) > 0;
    return has_bytes ? os::read_some(m_scratch.read_end.number()) : "";
  }

  // Returns the number of bytes moved.
  std::size_t pump() {
    const Fill fill = fill_buffer(0);
    std::string bytes = peek_buffer();
    // A write of any length to a terminal or a socket is atomic, so wait a moment for the rest of the line.
    while (!m_to_pipe && !bytes.empty() && !bytes.ends_with('\n') && fill_buffer(0.01) == Fill::added) {
      bytes = peek_buffer();
    }
    if (const std::size_t last = bytes.rfind('\n'); !m_to_pipe && last != std::string::npos) {
      bytes.resize(last + 1);
    }
    if (m_terminal) {
      m_terminal->update();
    }
    m_copy.add(bytes);
    if ((bytes.empty() && fill == Fill::end) || (!bytes.empty() && !deliver(bytes))) {
      close_route();
    }
    return bytes.size();
  }

  // Each splice takes one of a pipe's 16 slots, so a few short lines would fill a pipe that is not being
  // read. Such lines are sent with write(2), which shares slots. A kill just after that repeats them.
  bool would_waste_slot(std::size_t size) const {
    if (!m_to_pipe || size > PIPE_BUF / 2) {
      return false;
    }
    os::wait_until_writable(m_route.destination);
    const std::size_t unread = os::unread_bytes(m_route.destination);
    return unread > 0 && poll(nullptr, 0, 1) == 0 && os::unread_bytes(m_route.destination) >= unread;
  }

  bool deliver(std::string_view bytes) const {
    const int buffer = m_route.buffer.read_end.number();
    for (bool splices = !would_waste_slot(bytes.size()); splices && !bytes.empty();) {
      const ssize_t count = splice(buffer, nullptr, m_route.destination, nullptr, bytes.size(), 0);
      if (count > 0) {
        bytes.remove_prefix(count);
      } else if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
        os::wait_until_writable(m_route.destination);
      } else {
        splices = false;
      }
    }
    std::string discarded(bytes.size(), '\0');
    return bytes.empty() || (os::write_all(m_route.destination, bytes) &&
                             read(buffer, discarded.data(), discarded.size()) > 0);
  }

  // A background process of the job may write for ever, so this moves only what is there now.
  void drain() {
    constexpr std::size_t k_terminal_capacity = 128U << 10;
    std::size_t left = os::unread_bytes(m_route.buffer.read_end.number()) +
                       (m_terminal ? k_terminal_capacity : os::unread_bytes(m_route.source.number()));
    for (std::size_t count = 1; m_route.source && count > 0 && left > 0; left -= std::min(count, left)) {
      count = pump();
    }
    send_last_message(PumpMessage::drain);
  }

  void close_route() {
    if (m_terminal) {
      m_terminal->update();
      m_terminal.reset();
    }
    send(m_route.standby.number(), "\n", 1, MSG_NOSIGNAL);
    close(m_route.destination);
    m_route = OutputRoute();
    send_last_message(PumpMessage::closed);
  }

  void send_last_message(PumpMessage message) {
    send(m_control.number(), &message, 1, MSG_NOSIGNAL);
    m_control.close();
    m_copy.end();
  }

  OutputRoute m_route;
  os::Descriptor m_control;
  OutputCopy m_copy;
  bool m_to_pipe;
  os::Pipe m_scratch = os::Pipe::open();
  std::optional<TerminalMirror> m_terminal;
};

}  // namespace

void pump_output(OutputRoute route, os::Descriptor control, os::Descriptor copy) {
  OutputPump(std::move(route), std::move(control), std::move(copy)).run();
}

}  // namespace gpuready::monitor
