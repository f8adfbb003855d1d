#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "os/descriptor.h"
#include "util/byte_source.h"
#include "util/result.h"
#include "util/text.h"

namespace gpuready::os {

// A regular file, read piece by piece. It is not mapped, so a file that shrinks cannot crash the reader.
class OpenFile final : public ByteSource {
public:
  // Refuses anything but a regular file, without blocking on a FIFO.
  static Result<OpenFile> open(const std::string& path);

  std::uint64_t size() const override { return m_size; }
  std::optional<std::string> read(std::uint64_t offset, std::uint64_t length) const override;
  // Up to `limit` bytes. Unlike read(), it works in /proc and /sys, where the stated size is wrong.
  Result<std::string> read_start(std::size_t limit) const;
  // Turns read-ahead off, for a reader that wants a few small parts of a large file.
  void expect_scattered_reads() const;
  FileIdentity identity() const { return m_identity; }
  // Set after an I/O error in read(). Whatever was parsed from the file may then be wrong.
  const std::optional<std::string>& read_problem() const { return m_read_problem; }

private:
  Descriptor m_descriptor;
  std::uint64_t m_size = 0;
  FileIdentity m_identity;
  mutable std::optional<std::string> m_read_problem;
};

// The text of errno.
std::string system_error_text();
tl::unexpected<Error> system_failure();

// Errors give the reason alone; the caller names the file. Files over 64 MiB are refused.
Result<std::string> read_bytes(const std::string& path);
// As UTF-8, converted if the file has a byte-order mark.
Result<std::string> read_text(const std::string& path);
// Like read_text, for a file that the user names: it may be a pipe, or "-" for standard input.
Result<std::string> read_input(const std::string& path);
// Passes such a file, of any size, to `take` piece by piece.
Result<void> read_in_pieces(const std::string& path,
                            const std::function<Result<void>(std::string_view)>& take);

struct FolderEntry {
  std::string name;
  bool is_folder = false;  // after following a link
  bool is_link = false;
};

// Sorted by name.
Result<std::vector<FolderEntry>> list_folder(const std::string& path);
// Empty when the folder cannot be read.
Strings names_in(const std::string& folder);
// The regular files in a folder and below it, sorted. Hidden entries and links to folders are left out.
Result<Strings> files_under(const std::string& folder);
// The paths that match a pattern with * and ? in any of its parts, sorted. If a folder exists with those
// characters in its name, they are taken literally.
Strings glob_paths(const std::string& pattern);

struct DiskSpace {
  std::int64_t total = 0;
  std::int64_t free = 0;
};

std::optional<DiskSpace> disk_space(const std::string& path);

bool exists(const std::string& path);
// Unlike !exists(), false for a broken link and for a path behind a folder that may not be entered.
bool is_absent(const std::string& path);
// Fails if `path` is relative and the current folder has been deleted.
Result<void> require_current_folder(const std::string& path);
// For a path that the user names. The error is the reason alone.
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
