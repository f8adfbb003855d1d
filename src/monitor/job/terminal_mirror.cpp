#include "monitor/job/terminal_mirror.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

namespace gpuready::monitor {
namespace {

bool same_modes(const termios& a, const termios& b) {
  return a.c_iflag == b.c_iflag && a.c_oflag == b.c_oflag && a.c_lflag == b.c_lflag &&
         std::equal(std::begin(a.c_cc), std::end(a.c_cc), std::begin(b.c_cc));
}

// Opens the terminal again, because O_NONBLOCK on the inherited descriptor would affect the job and shell.
os::Descriptor open_keyboard(int terminal) {
  const std::string path = tcgetpgrp(terminal) >= 0 ? "/dev/tty" : fmt::format("/proc/self/fd/{}", terminal);
  return os::Descriptor(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

}  // namespace

TerminalMirror::TerminalMirror(int master, int terminal, const termios& initial)
    : m_master(master),
      m_terminal(terminal),
      m_keyboard(open_keyboard(terminal)),
      m_initial(initial),
      m_applied(initial) {}

// A blocked reader holds the terminal's read lock, and even an empty non-blocking read then fails.
bool TerminalMirror::has_waiting_reader() const {
  std::array<char, 64> name{};
  if (ptsname_r(m_master, name.data(), name.size()) != 0) {
    return false;
  }
  const os::Descriptor slave(open(name.data(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  return slave && read(slave.number(), name.data(), 0) < 0 && errno == EAGAIN;
}

void TerminalMirror::update() {
  // While we are in the background, the shell owns the terminal and has restored its own modes.
  if (const pid_t foreground = tcgetpgrp(m_terminal); foreground > 0 && foreground != getpgrp()) {
    m_applied = m_initial;
    return;
  }
  termios wanted{};
  termios real{};
  if (tcgetattr(m_master, &wanted) == 0 && !same_modes(wanted, m_applied) &&
      tcgetattr(m_terminal, &real) == 0) {
    m_applied = wanted;
    // Only the real terminal converts line ends.
    wanted.c_oflag = (wanted.c_oflag & ~OPOST) | (real.c_oflag & OPOST);
    wanted.c_cflag = real.c_cflag;
    tcsetattr(m_terminal, TCSANOW, &wanted);
  }
  // Keys go only to a blocked reader. Otherwise they are for the job's standard input or the shell.
  if (os::unread_bytes(m_keyboard.number()) > 0 && has_waiting_reader()) {
    os::write_all(m_master, os::read_some(m_keyboard.number()));
  }
}

}  // namespace gpuready::monitor
