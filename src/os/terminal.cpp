#include "os/terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "os/descriptor.h"
#include "util/unicode.h"

namespace gpuready::os {

void reserve_standard_streams() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) {
      open("/dev/null", O_CLOEXEC | (descriptor == STDOUT_FILENO ? O_RDONLY : O_WRONLY));
    }
  }
}

bool has_controlling_terminal() {
  return static_cast<bool>(Descriptor(open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
}

bool is_terminal(int descriptor) {
  return isatty(descriptor) == 1;
}

std::optional<std::size_t> terminal_width(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0) {
    return std::nullopt;
  }
  return size.ws_col > 0 ? size.ws_col : 80;
}

void print_to_stderr(std::string_view line) {
  write_all(STDERR_FILENO, printable(line) + "\n");
}

}  // namespace gpuready::os
