#include "os/channels.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <tuple>

namespace gpuready::os {

Descriptor above_standard_streams(Descriptor descriptor) {
  const bool low = descriptor && descriptor.number() <= STDERR_FILENO;
  return low ? duplicate(descriptor.number()) : std::move(descriptor);
}

PipeEnds PipeEnds::open() {
  std::array<int, 2> ends{-1, -1};
  std::ignore = pipe2(ends.data(), O_CLOEXEC);
  return {above_standard_streams(Descriptor(ends[0])), above_standard_streams(Descriptor(ends[1]))};
}

PipeEnds PipeEnds::open_both_ways() {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  return {above_standard_streams(Descriptor(ends[0])), above_standard_streams(Descriptor(ends[1]))};
}

PipeEnds PipeEnds::open_terminal_like(int stream) {
  PipeEnds ends{above_standard_streams(Descriptor(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)))};
  const int master = ends.reading.number();
  std::array<char, 64> name{};
  termios settings{};
  if (ends.reading && grantpt(master) == 0 && unlockpt(master) == 0 &&
      ptsname_r(master, name.data(), name.size()) == 0 && tcgetattr(stream, &settings) == 0) {
    ends.writing = above_standard_streams(Descriptor(::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC)));
    // The real terminal converts line ends.
    settings.c_oflag &= ~OPOST;
    tcsetattr(ends.writing.number(), TCSANOW, &settings);
  }
  winsize size{};
  if (ends.writing && ioctl(stream, TIOCGWINSZ, &size) == 0) {
    ioctl(master, TIOCSWINSZ, &size);
  }
  return ends;
}

Descriptor duplicate(int descriptor) {
  return Descriptor(fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

void discard_stream(int stream) {
  dup2(above_standard_streams(Descriptor(open("/dev/null", O_RDWR | O_CLOEXEC))).number(), stream);
}

std::optional<FileIdentity> identity_of_open(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) {
    return std::nullopt;
  }
  return FileIdentity{status.st_dev, status.st_ino};
}

std::size_t unread_bytes(int descriptor) {
  int count = 0;
  return ioctl(descriptor, FIONREAD, &count) == 0 ? count : 0;
}

void make_nonblocking(int descriptor) {
  fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK);
}

bool wait_for_input(int descriptor, double seconds) {
  pollfd readable{descriptor, POLLIN, 0};
  return descriptor < 0 || poll(&readable, 1, static_cast<int>(std::ceil(std::max(seconds, 0.0) * 1000))) > 0;
}

std::string read_some(int descriptor) {
  std::array<char, 65536> buffer;
  const ssize_t count = read(descriptor, buffer.data(), buffer.size());
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) {
      return false;
    }
    if (count < 0) {
      pollfd writable{descriptor, POLLOUT, 0};
      poll(&writable, 1, -1);
    }
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace gpuready::os
