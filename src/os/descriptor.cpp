#include "os/descriptor.h"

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

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(m_number, other.m_number);
  return *this;
}

void Descriptor::close() {
  if (m_number >= 0) {
    ::close(std::exchange(m_number, -1));
  }
}

Pipe Pipe::open() {
  std::array<int, 2> ends{-1, -1};
  std::ignore = pipe2(ends.data(), O_CLOEXEC);
  return {above_standard_streams(ends[0]), above_standard_streams(ends[1])};
}

Pipe Pipe::open_socket_pair() {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  return {above_standard_streams(ends[0]), above_standard_streams(ends[1])};
}

Pipe Pipe::open_pty_like(int stream) {
  Pipe pty{above_standard_streams(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC))};
  const int master = pty.read_end.number();
  std::array<char, 64> name{};
  termios settings{};
  if (pty.read_end && grantpt(master) == 0 && unlockpt(master) == 0 &&
      ptsname_r(master, name.data(), name.size()) == 0 && tcgetattr(stream, &settings) == 0) {
    pty.write_end = above_standard_streams(::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
    // The real terminal converts line ends, so this one must not.
    settings.c_oflag &= ~OPOST;
    tcsetattr(pty.write_end.number(), TCSANOW, &settings);
  }
  if (winsize size{}; pty.write_end && ioctl(stream, TIOCGWINSZ, &size) == 0) {
    ioctl(master, TIOCSWINSZ, &size);
  }
  return pty;
}

Descriptor above_standard_streams(int descriptor) {
  Descriptor owned(descriptor);
  return owned && descriptor <= STDERR_FILENO ? duplicate(descriptor) : std::move(owned);
}

Descriptor duplicate(int descriptor) {
  return Descriptor(fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

void discard_stream(int stream) {
  dup2(above_standard_streams(open("/dev/null", O_RDWR | O_CLOEXEC)).number(), stream);
}

std::optional<FileIdentity> identity_of_descriptor(int descriptor) {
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

void set_inherited(int descriptor, bool is_inherited) {
  fcntl(descriptor, F_SETFD, is_inherited ? 0 : FD_CLOEXEC);
}

void make_nonblocking(int descriptor) {
  fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK);
}

bool wait_for_input(int descriptor, double seconds) {
  pollfd readable{descriptor, POLLIN, 0};
  return descriptor < 0 || poll(&readable, 1, static_cast<int>(std::ceil(std::max(seconds, 0.0) * 1000))) > 0;
}

void wait_until_writable(int descriptor) {
  pollfd writable{descriptor, POLLOUT, 0};
  poll(&writable, 1, -1);
}

std::string read_some(int descriptor) {
  std::array<char, 65536> buffer;
  const ssize_t count = read(descriptor, buffer.data(), buffer.size());
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

std::string read_at(int descriptor, std::int64_t offset, std::size_t length) {
  std::string bytes(length, '\0');
  bytes.resize(std::max<ssize_t>(pread(descriptor, bytes.data(), bytes.size(), offset), 0));
  return bytes;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    if (const ssize_t count = write(descriptor, bytes.data(), bytes.size()); count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      wait_until_writable(descriptor);
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace gpuready::os
