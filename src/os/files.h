#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "util/byte_source.h"
#include "util/result.h"
#include "util/text.h"

namespace gpuready::os {

class Descriptor {
public:
  Descriptor() = default;
  explicit Descriptor(int number) : m_number(number) {}
  Descriptor(Descriptor&& other) noexcept : m_number(std::exchange(other.m_number, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int number() const { return m_number; }
  explicit operator bool() const { return m_number >= 0; }

private:
  int m_number = -1;
};

// Device and inode: the same for every path to one file.
using FileIdentity = std::pair<std::uint64_t, std::uint64_t>;

// A regular file, read piece by piece. It is not mapped, so a file that shrinks cannot crash the reader.
class OpenFile final : public ByteSource {
public:
  // Refuses anything but a regular file, without blocking on a FIFO.
  static Result<OpenFile> open(const std::string& path);

  std::uint64_t size() const override { return m_size; }
  std::optional<std::string> read(std::uint64_t offset, std::uint64_t length) const override;
  // Up to `limit` bytes. Unlike read(), it does not trust the size, which files in /proc and /sys misstate.
  Result<std::string> read_start(std::size_t limit) const;
  // Turns read-ahead off, which would fetch far more than the tables.
  void expect_scattered_reads() const;
  FileIdentity identity() const { return m_identity; }
  // Set once read() has failed inside the file. What was parsed from it is then not to be trusted.
  const std::optional<std::string>& read_problem() const { return m_read_problem; }

private:
  Descriptor m_descriptor;
  std::uint64_t m_size = 0;
  FileIdentity m_identity;
  mutable std::optional<std::string> m_read_problem;
};

std::string system_error_text();

// Errors give the reason alone; the caller names the file. Files over 64 MiB are refused.
Result<std::string> read_bytes(const std::string& path);
// As UTF-8, whatever Unicode encoding the file has.
Result<std::string> read_text(const std::string& path);
// Like read_text, for a file that the user names: it may be a pipe, or "-" for standard input.
Result<std::string> read_input(const std::string& path);

struct FolderEntry {
  std::string name;
  bool is_folder = false;  // after following a link
  bool is_link = false;
};

// Sorted by name.
Result<std::vector<FolderEntry>> list_folder(const std::string& path);
// Empty when the folder cannot be read.
Strings names_in(const std::string& folder);
// The paths that match a pattern with * and ? in any of its parts, sorted. A folder that really has those
// characters in its name stands for itself.
Strings glob_paths(const std::string& pattern);

struct DiskSpace {
  std::int64_t total = 0;
  std::int64_t free = 0;
};

std::optional<DiskSpace> disk_space(const std::string& path);

bool exists(const std::string& path);
// Unlike !exists(), false for a broken link and for a path behind a folder that may not be entered.
bool is_absent(const std::string& path);
// For a path that the user names. The error is the reason alone. The first passes any absolute path.
Result<void> require_current_folder(const std::string& path);
Result<void> require_readable(const std::string& path);
Result<void> require_folder(const std::string& path);
// Whether files could be made in this folder, once it has been created.
bool can_write_in(std::string folder);
bool is_folder(const std::string& path);
bool is_executable(const std::string& path);
std::optional<std::uint64_t> file_size(const std::string& path);
std::optional<std::int64_t> seconds_since_change(const std::string& path);
std::optional<FileIdentity> identity_of(const std::string& path);
std::optional<std::string> link_target(const std::string& path);
std::optional<std::string> real_path(const std::string& path);
std::string absolute_path(const std::string& path);

}  // namespace gpuready::os
