#pragma once

#include <map>
#include <optional>
#include <string>

#include "util/result.h"
#include "util/text.h"

namespace gpuready::os {

// Changes a user's files, and puts them back unless keep_changes() is called. The old content waits in a copy
// beside each file, so going back needs no room on the disk. A file that someone else changes meanwhile is
// neither overwritten nor put back.
class FileTransaction {
public:
  FileTransaction() = default;
  FileTransaction(const FileTransaction&) = delete;
  ~FileTransaction() { roll_back(); }

  // Fails unless the file still holds `expected`, where nothing means that there is no file.
  Result<void> write(const std::string& path, const std::optional<std::string>& expected,
                     const std::string& content);
  // Call the first before a child process writes the file, and the second when it has ended.
  Result<void> save_original(const std::string& path);
  void note_content(const std::string& path);

  void keep_changes();
  void roll_back();

  // Removes what a killed transaction left beside `path`. If the kill left the file empty, it is put back.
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
