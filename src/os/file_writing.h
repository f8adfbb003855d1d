#pragma once

#include <string>

#include "os/files.h"

namespace gpuready::os {

// Only the owner can read a private file. A cache is not flushed to disk, because its reader verifies it.
enum class FileMode { data, program, private_data, private_cache };

Result<void> make_folders(const std::string& path);
// Does nothing where links are not possible.
void make_link(const std::string& target, const std::string& path);
// Copies the permissions too.
Result<void> copy_file(const std::string& from, const std::string& to);
// Follows no link, and ignores errors.
void remove_tree(const std::string& path);
// An existing file stays as it is.
Result<void> create_empty_file(const std::string& path);
Result<void> rename_path(const std::string& from, const std::string& to);
// Gives the file `to` the content of `from`, which is removed. `to` keeps its owner and its hard links.
Result<void> move_into_place(const std::string& from, const std::string& to);
// Writes a temporary file and moves it into place, so that a full disk or a crash leaves the old content.
// Links are followed. A FIFO, a device or an open stream such as /dev/stdout is written to directly.
Result<void> write_file(const std::string& path, std::string_view content, FileMode mode = FileMode::data);
// The same, with the owner and permissions of the file `model`.
Result<void> write_file_like(const std::string& path, std::string_view content, const std::string& model,
                             FileMode mode = FileMode::data);
// Removes the temporary files that a killed write_file() left beside `path`.
void remove_unfinished_writes(const std::string& path);

// A private folder that is removed with everything in it.
class TemporaryFolder {
public:
  static Result<TemporaryFolder> create();
  TemporaryFolder(TemporaryFolder&& other) noexcept : m_path(std::exchange(other.m_path, "")) {}
  ~TemporaryFolder();

  const std::string& path() const { return m_path; }
  // The destructor then leaves the folder.
  void keep() { m_path.clear(); }

private:
  explicit TemporaryFolder(std::string path) : m_path(std::move(path)) {}

  std::string m_path;
};

// Takes an advisory lock, which lasts as long as the descriptor. Fails if another process holds it.
Result<Descriptor> lock_folder(const std::string& path);

}  // namespace gpuready::os
