#pragma once

#include <termios.h>

#include <optional>

#include "os/channels.h"

namespace gpuready::monitor {

// The way from a job's stream to ours. All its state is in the kernel, so any process can take it over.
struct OutputRoute {
  int destination = -1;
  os::Descriptor source;  // a pipe, or the master of a pseudo-terminal
  // What has left the source and has not reached the destination.
  os::PipeEnds stage;
  // A line written here ends the standby process. Closing it in every process starts that one's work.
  os::Descriptor standby;
  // Of the pseudo-terminal, when it was made.
  std::optional<termios> terminal_modes;
};

// Messages on the control socket. The carrier answers `drain` with the same, once that is done.
enum class CarrierMessage : char { drain = 'd', closed = 'c' };

// Moves bytes along `route` until either end is closed. Until a drain it sends them to `copy` too, without
// ever waiting for that reader.
void carry_output(OutputRoute route, os::Descriptor control, os::Descriptor copy);

}  // namespace gpuready::monitor
