#pragma once

#include <termios.h>

#include "os/files.h"

namespace gpuready::monitor {

// A job's input is the real terminal, and its output a pseudo-terminal. But curses sets the terminal's modes
// through its output, and pagers even read their keys from it. This makes both act on the real terminal.
class TerminalMirror {
public:
  // `initial` are the modes with which the pseudo-terminal was made.
  TerminalMirror(int master, int terminal, const termios& initial);

  // The kernel announces neither a new mode nor a reader. Call this before passing output on, and at
  // intervals.
  void update();
  int interval_milliseconds() const;

private:
  bool takes_keys() const { return (m_applied.c_lflag & ECHO) == 0; }
  bool has_waiting_reader() const;

  int m_master;
  int m_terminal;
  os::Descriptor m_keyboard;
  termios m_initial;
  termios m_applied;
};

}  // namespace gpuready::monitor
