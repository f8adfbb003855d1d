#pragma once

#include <sys/stat.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace gpuready::os {

// While it lives, records the result of every lookup through os/files.h and variable(). A value that is
// computed from those lookups alone can be cached, and are_unchanged() tells whether it is still valid
// without reading any file's content. Only one may exist at a time.
class DependencyRecorder {
public:
  enum class Kind : char { status = 's', link = 'l', real_path = 'r', variable = 'v' };

  DependencyRecorder();
  DependencyRecorder(const DependencyRecorder&) = delete;
  ~DependencyRecorder();

  // These do nothing unless an instance exists.
  static void record(Kind kind, const std::string& subject, const std::optional<std::string>& result);
  static void record_status(const std::string& path, const struct stat* status);
  // For a failure that may be temporary, such as an I/O error.
  static void invalidate();

  // Nothing if the value must not be cached: after invalidate(), or if a file changed so recently that
  // another change could leave its timestamps the same.
  std::optional<std::string> serialize() const;
  static bool are_unchanged(std::string_view serialized);

private:
  std::mutex m_mutex;
  std::map<std::string, std::string> m_results;
  bool m_is_invalid = false;
  time_t m_start;
};

}  // namespace gpuready::os
