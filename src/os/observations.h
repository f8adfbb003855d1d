#pragma once

#include <sys/stat.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace gpuready::os {

// While it lives, records every question that os/files.h and variable() answer. A result computed from
// those answers alone stays right for as long as they stay the same, which still_hold() tests without
// reading any file. Only one may exist at a time.
class Observations {
public:
  enum class Question : char { status = 's', link = 'l', real_path = 'r', variable = 'v' };

  Observations();
  Observations(const Observations&) = delete;
  ~Observations();

  // These do nothing when no Observations exists.
  static void note(Question question, const std::string& subject, const std::optional<std::string>& answer);
  static void note_status(const std::string& path, const struct stat* status);
  // For a failure that may pass, such as an I/O error.
  static void spoil();

  // Nothing if the answers cannot be trusted: a file changed so recently that another change could leave
  // its times the same.
  std::optional<std::string> serialize() const;
  static bool still_hold(std::string_view serialized);

private:
  std::mutex m_mutex;
  std::map<std::string, std::string> m_answers;
  bool m_spoiled = false;
  time_t m_start;
};

}  // namespace gpuready::os
