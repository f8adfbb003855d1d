#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/files.h"

namespace gpuready::monitor {

// Reads back what a job writes to a regular file from now on. It changes neither the file nor its offset.
class FileFollower {
public:
  // `streams` are the job's descriptors for that one file. Nothing if it may not be read.
  static std::optional<FileFollower> open(const std::vector<int>& streams);

  // What the process that reads must keep open.
  std::vector<int> descriptors() const;
  // Has input when it is urgent to read; -1 if reading at intervals will do.
  int changes() const { return m_changes.number(); }
  // The next piece; empty when there is no more yet.
  std::string read_new();
  // Passes over all but the last `bytes` of what is unread.
  void skip_to_last(std::int64_t bytes);
  // Whether something was appended, and left out, that did not come through the job's descriptors.
  bool skipped_others() const { return m_skipped_others; }

private:
  std::string read_at(std::int64_t offset, std::int64_t length) const;
  void move_to(std::int64_t position);
  std::int64_t size() const;
  std::int64_t job_offset() const;

  os::Descriptor m_file;
  os::Descriptor m_changes;
  std::vector<os::Descriptor> m_streams;
  bool m_appends = false;
  std::int64_t m_position = 0;
  // Up to here the file may hold what was there before the job.
  std::int64_t m_old_size = 0;
  // The bytes before the position, by which a file that was written anew is recognised.
  std::string m_last_bytes;
  bool m_truncated = false;
  bool m_skipped_others = false;
};

}  // namespace gpuready::monitor
