#pragma once

#include <map>
#include <optional>
#include <string>

#include "util/result.h"

namespace gpuready::os {

// Changes a user's files, and restores them unless keep_changes() is called. Each file has a backup beside
// it, so a rollback needs no disk space. A file that someone else changes meanwhile is left as it is.
class FileTransaction {
public:
  FileTransaction() = default;
  FileTransaction(const FileTransaction&) = delete;
  ~FileTransaction();

  // Fails unless the file still holds `expected`, where nothing means that there is no file.
  Result<void> write(const std::string& path, const std::optional<std::string>& expected,
                     const std::string& content);
  // For a file that a child process writes: call the first before the child, and the second after it.
  Result<void> save_original(const std::string& path);
  void record_written(const std::string& path);

  void keep_changes();

  // Removes what a killed transaction left beside `path`. If the kill left the file empty, it is restored.
  static void recover(const std::string& path);

private:
  struct Change {
    std::optional<std::string> original;
    std::optional<std::string> written;
  };

  std::map<std::string, Change> m_changes;  // by real path
};

// Nothing if there is no such file.
Result<std::optional<std::string>> read_if_present(const std::string& path);

}  // namespace gpuready::os
