#pragma once

#include <functional>

#include "os/descriptor.h"
#include "util/result.h"

// Under Yama, which Ubuntu turns on, only an ancestor of a process may read its memory. The kernel checks
// that when /proc/PID/mem is opened. So the main process of `run`, the job's parent, opens the file and
// passes the descriptor to the helper that parses what is in it.
namespace gpuready::monitor {

struct MemoryRefusal {
  std::string reason;
  bool is_final = true;  // asking again will not help
};

using OpenedMemory = tl::expected<os::Descriptor, MemoryRefusal>;
using MemoryOpener = std::function<OpenedMemory(int pid)>;

// The descriptor is read-only.
OpenedMemory open_memory(int pid);
// Has the process at the other end of `socket` open it.
OpenedMemory ask_for_memory(int socket, int pid);
// Call this when `socket` is readable. It never waits for the other end, and returns false once that is
// closed.
bool answer_memory_request(int socket);

}  // namespace gpuready::monitor
