#pragma once

#include <termios.h>

#include "os/descriptor.h"

namespace gpuready::monitor {

// A job's input is the real terminal, and its output a pseudo-terminal. But curses sets the terminal's modes
// through its output, and pagers even read their keys from it. This forwards both to the real terminal.
class TerminalMirror {
public:
  // `initial` are the modes with which the pseudo-terminal was made.
  TerminalMirror(int master, int terminal, const termios& initial);

  // The kernel gives no event for a new mode or a reader, so call this before each write and at intervals.
  void update();
  // Shorter while echo is off, when the job probably waits for keys.
  int interval_milliseconds() const { return (m_applied.c_lflag & ECHO) == 0 ? 10 : 100; }

private:
  bool has_waiting_reader() const;

  int m_master;
  int m_terminal;
  os::Descriptor m_keyboard;
  termios m_initial;
  termios m_applied;
};

}  // namespace gpuready::monitor
