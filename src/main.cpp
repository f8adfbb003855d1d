#include <malloc.h>

#include "cli/command.h"
#include "os/terminal.h"
#include "os/this_process.h"

int main(int argc, char** argv) {
  // Make malloc reuse large buffers. By default it maps new memory for each file, and page faults are slow.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_TOP_PAD, 1 << 20);
  gpuready::os::program_name() = "gpuready";
  gpuready::os::reserve_standard_streams();
  return gpuready::cli::run_program({argv + 1, argv + argc});
}
