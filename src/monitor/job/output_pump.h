#pragma once

#include <termios.h>

#include <optional>

#include "os/descriptor.h"

namespace gpuready::monitor {

// The path from a job's stream to ours. All its state is in the kernel, so any process can take it over.
struct OutputRoute {
  int destination = -1;
  os::Descriptor source;  // a pipe, or the master of a pseudo-terminal
  // What has left the source and has not reached the destination.
  os::Pipe buffer;
  // A socket to the standby process. A line makes it exit. If the socket closes first, it takes over.
  os::Descriptor standby;
  // The initial modes of the pseudo-terminal.
  std::optional<termios> terminal_modes;
};

// Messages on the control socket. The pump answers `drain` with `drain` when it is done.
enum class PumpMessage : char { drain = 'd', closed = 'c' };

// Moves bytes along `route` until either end is closed. Until it is asked to drain, it also sends them to
// `copy`, and never waits for the reader of that.
void pump_output(OutputRoute route, os::Descriptor control, os::Descriptor copy);

}  // namespace gpuready::monitor
