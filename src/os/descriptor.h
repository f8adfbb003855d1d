#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace gpuready::os {

// Owns a file descriptor.
class Descriptor {
public:
  Descriptor() = default;
  explicit Descriptor(int number) : m_number(number) {}
  Descriptor(Descriptor&& other) noexcept : m_number(std::exchange(other.m_number, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor() { close(); }

  void close();
  int number() const { return m_number; }
  explicit operator bool() const { return m_number >= 0; }

private:
  int m_number = -1;
};

// Both ends are close-on-exec and above the standard streams. After a failure, the write end is empty.
struct Pipe {
  static Pipe open();
  // Both ends can read and write.
  static Pipe open_socket_pair();
  // A pseudo-terminal with the size and modes of the terminal `stream`. The read end is the master.
  static Pipe open_pty_like(int stream);

  Descriptor read_end;
  Descriptor write_end;
};

// Device and inode: the same for every path to one file.
using FileIdentity = std::pair<std::uint64_t, std::uint64_t>;

// Takes ownership of `descriptor`. If it has the number of a standard stream, it is moved to a higher one.
Descriptor above_standard_streams(int descriptor);
// The copy is close-on-exec and above the standard streams.
Descriptor duplicate(int descriptor);
// Points a standard stream at /dev/null.
void discard_stream(int stream);
std::optional<FileIdentity> identity_of_descriptor(int descriptor);
// The bytes that wait in a pipe or a terminal.
std::size_t unread_bytes(int descriptor);
void make_nonblocking(int descriptor);
// Whether the programs that this process starts keep the descriptor open.
void set_inherited(int descriptor, bool is_inherited);
// False if `seconds` pass with nothing to read and the other end still open.
bool wait_for_input(int descriptor, double seconds);
void wait_until_writable(int descriptor);
// One read(2). Empty at the end of the input, and after an error.
std::string read_some(int descriptor);
// One pread(2). Empty after an error.
std::string read_at(int descriptor, std::int64_t offset, std::size_t length);
// Blocks even if another program has made the stream non-blocking. After a failure, errno has the reason.
bool write_all(int descriptor, std::string_view bytes);

}  // namespace gpuready::os
