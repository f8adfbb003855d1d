#pragma once

#include <string>

#include "os/files.h"

namespace gpuready::os {

// Neither end is inherited by programs, or takes the number of a closed standard stream.
struct PipeEnds {
  static PipeEnds open();
  static PipeEnds open_both_ways();
  // A pseudo-terminal as large as `stream`, on which a child draws as it would there.
  static PipeEnds open_terminal_like(int stream);

  Descriptor reading;
  Descriptor writing;
};

Descriptor above_standard_streams(Descriptor descriptor);
// Not inherited by programs, and above the standard streams.
Descriptor duplicate(int descriptor);
// Closes a standard stream, and keeps its number taken.
void discard_stream(int stream);
std::optional<FileIdentity> identity_of_open(int descriptor);
// In a pipe or a terminal.
std::size_t unread_bytes(int descriptor);
void make_nonblocking(int descriptor);
// False if `seconds` pass with nothing to read and the other end still open.
bool wait_for_input(int descriptor, double seconds);
// What is there to read now; empty at the end.
std::string read_some(int descriptor);
// Waits for room even where another program has made the stream non-blocking. A failure is left in errno.
bool write_all(int descriptor, std::string_view bytes);

}  // namespace gpuready::os
